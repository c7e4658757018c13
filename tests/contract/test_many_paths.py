"""Indexed patterns give the answers that trying every pair gives, with far less work."""

from unittest import mock

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from keiyaku.contract.terms import paths
from keiyaku.contract.terms.model import Terms

NAMES = ["a", "ab", "a.py", "b.py", "ab.py", ".a", "[a]", ""]
GLOBS = ["*", "**", "a*", "*.py", "*b.py", "?.py", "{a,b}.py", "{a/ab,b}", "[ab]", "a[", "\\a*"]
patterns = st.lists(
    st.lists(st.sampled_from(NAMES + GLOBS), min_size=1, max_size=3).map("/".join), max_size=6
)
files = st.lists(st.sampled_from(NAMES), min_size=1, max_size=4).map("/".join)


@settings(max_examples=200)
@given(patterns, st.lists(files, max_size=8))
@example(["**/*b.py", "a/", "a//*.py"], ["a/ab.py/a", "ab/b.py", "a//b.py"])
def test_a_pattern_set_agrees_with_trying_each_pattern(listed, files):
    for group in [listed, *([pattern] for pattern in listed)]:
        indexed = paths.PatternSet(group)
        for file in files:
            assert indexed.covers(file) == paths.covers(group, file)


@settings(max_examples=300)
@given(patterns, patterns)
def test_overlap_agrees_with_trying_each_pair(ours, theirs):
    for group in [theirs, *([pattern] for pattern in theirs)]:
        expected = []
        for pattern in ours:
            if any(paths.may_meet(pattern, other) for other in group):
                expected.append(pattern)
        assert paths.overlap(ours, group) == expected


SHAPES = ["src/m{}.py", "src/m{}", "src/m{}/", "src/m{}/**/*.py", "src/m{}_*.py", "**/m{}.py"]


@pytest.mark.parametrize("shape", SHAPES)
def test_overlap_compares_each_pattern_about_once(shape):
    ours = [shape.format(n) for n in range(1000)]
    theirs = [shape.format(n) for n in range(990, 1990)]
    with mock.patch.object(paths, "may_meet", wraps=paths.may_meet) as compared:
        assert paths.overlap(ours, theirs) == ours[990:]
    assert 10 <= compared.call_count <= len(ours)


@pytest.mark.parametrize("shape", SHAPES)
def test_region_and_protected_try_few_patterns_for_each_path(shape):
    listed = tuple(shape.format(n) for n in range(1000))
    files = []
    for number in range(990, 1190):
        files.append(shape.format(number).replace("**", "x").replace("*", "y").rstrip("/"))
    terms = Terms("", "", "", "", region=listed, protected=listed)
    with mock.patch.object(paths, "glob_covers", wraps=paths.glob_covers) as tried:
        assert paths.outside_region(terms, files) == files[10:]
        assert paths.protected(terms, files) == files[:10]
    assert tried.call_count <= 3 * len(files)
