import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from keiyaku.contract.terms.amend import apply
from keiyaku.contract.terms.parse import compose, parse, with_checks
from keiyaku.contract.terms.paths import covers, overlap
from keiyaku.errors import Refused

WHOLE = """\
# Count words

## Objective
Hyphenated words count once.

## Notes for later
Kept as it is.

## region
```
src/words/**
./tests/   # all of them
```

## PROTECTED:
- `tests/golden/**` (generated)
* setup.cfg

## Criteria
### Hyphens
`a-b` is one word.

### Blanks
Nothing is no word.

## Verification
```bash timeout=90s
make test
## not a heading
```

```sh hidden
echo a secret
```
"""


def faults(text):
    with pytest.raises(Refused) as caught:
        parse(text)
    return caught.value.details["faults"]


def test_every_section_of_a_document_is_read():
    terms = parse(WHOLE)
    assert terms.title == "Count words"
    assert terms.region == ("src/words/**", "tests/")
    assert terms.protected == ("tests/golden/**", "setup.cfg")
    checks = [(check.shell, check.timeout, check.hidden) for check in terms.checks]
    assert checks == [("bash", 90, False), ("sh", 1800, True)]
    assert "Kept as it is." in terms.public
    assert "secret" not in terms.public


def test_a_document_from_windows_reads_the_same():
    assert parse("\ufeff" + WHOLE.replace("\n", "\r\n")) == parse(WHOLE)


def test_all_faults_come_at_once():
    found = faults("## Region\n../up\n\n## Verification\n```python timeout=soon quick\nx\n```\n")
    for words in ("no title", "no Objective", "line 2: ../up", "one of bash", "'soon'", "'quick'"):
        assert any(words in fault for fault in found), words


@pytest.mark.parametrize(
    "heading",
    [
        "## Verfication",
        "## Verifiaction",
        "### Verification",
        "##Verification",
        "**Verification**",
        "## Verification steps",
    ],
)
def test_a_check_is_never_dropped_in_silence(heading):
    assert "## Verification" in faults(f"# T\n## Objective\nO\n\n{heading}\n```bash\nx\n```")[0]


@pytest.mark.parametrize(
    ("tail", "words"),
    [
        ("## Verification\npytest", "no ```bash fence"),
        ("## Verification\n```bash\npytest", "never closed"),
        ("## Verification\n```bash\n# to do\n```", "no command"),
        ("## Design\n```bash hidden\nx\n```", "seen by workers"),
        ("## Protected\na.py, b.py", "is this one path"),
        ("## Protected\nsrc\\a.py", "separate directories"),
        ("## Region\na\n## Region\nb", "a second Region"),
    ],
)
def test_what_is_ambiguous_is_named(tail, words):
    assert words in faults(f"# T\n## Objective\nO\n{tail}")[0]


@pytest.mark.parametrize(
    ("text", "code"),
    [("x" * (2**20 + 1), "too-large"), (">" * 999, "too-deep")],
    ids=["size", "depth"],
)
def test_a_document_beyond_the_limits_is_refused(text, code):
    with pytest.raises(Refused) as caught:
        parse(text)
    assert caught.value.code == code


def test_an_amendment_changes_only_the_sections_that_it_names():
    amendment = """\
## Replace: Objective
Count better.
## Append: Region
docs/
## Add: Criterion Tabs
A tab parts words.
## Update: Criterion Hyphens
Two words.
## Remove: Criterion Blanks
## Remove: Protected
## Add: Design
Use a table.
"""
    terms = parse(apply(WHOLE, amendment))
    assert (terms.objective, terms.protected) == ("Count better.", ())
    assert terms.region[-1] == "docs/"
    assert "### Hyphens\nTwo words.\n\n" in terms.document
    assert terms.document.index("### Tabs") < terms.document.index("## Verification")
    assert "Blanks" not in terms.document
    assert terms.checks == parse(WHOLE).checks


def test_an_amendment_of_nothing_is_refused():
    with pytest.raises(Refused, match="no such section"):
        apply(WHOLE, "## Remove: Design")


PIECES = [
    "#",
    "## ",
    "Verification",
    "Region",
    "```",
    "bash",
    "~~~",
    "\n",
    "---",
    "<!--",
    " ",
    "a",
    "**",
]
markdown = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)


@given(markdown)
def test_any_text_is_read_or_refused(text):
    with contextlib.suppress(Refused):
        assert parse(f"# T\n## Objective\nO\n{text}").title == "T"


@given(markdown, markdown)
def test_an_objective_and_a_check_stay_what_they_are(objective, script):
    terms = parse(with_checks(compose(f"Do {objective}"), [f"echo {script}"]))
    assert [check.script for check in terms.checks] == [f"echo {script}".rstrip()]
    assert terms.region == ()


@pytest.mark.parametrize(
    ("pattern", "path", "covered"),
    [
        ("src", "src/a/b.py", True),
        ("src/", "srcs/a", False),
        ("src/**", "src/.hidden", True),
        ("*.py", "src/a.py", False),
        ("**/*.py", "a.py", True),
        ("src/*.{js,ts}", "src/a.ts", True),
        ("app/[id]/page.tsx", "app/[id]/page.tsx", True),
    ],
)
def test_a_pattern_covers_files_and_directories_from_the_root(pattern, path, covered):
    assert covers([pattern], path) == covered


segments = st.lists(st.sampled_from(["a", "b", "*", "**", "a*", "*b"]), min_size=1, max_size=3)
paths = st.lists(st.sampled_from(["a", "b", "ab"]), min_size=1, max_size=3)


@given(segments, segments, paths)
def test_patterns_that_cover_one_path_overlap(ours, theirs, path):
    ours, theirs, path = (["/".join(ours)], ["/".join(theirs)], "/".join(path))
    shared = covers(ours, path) and covers(theirs, path)
    assert not shared or overlap(ours, theirs)
