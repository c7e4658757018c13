"""Somebody's words make no forge act. The patterns here follow what the forges document."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from keiyaku.forge.markdown import inert, quoted
from keiyaku.forge.plain_text import BREAK, defused

KEYWORD = r"\b(clos(e[sd]?|ing)|fix(e[sd]|ing)?|resolv(e[sd]?|ing)|implement(s|ed|ing)?|reopens?)"
REFERENCE = r"([\w./-]*[#!]\d|[a-z]+-\d|\[issue:\d|https?://\S+/(issues|pulls?|work_items)/[\d%+])"
CLOSES = re.compile(rf"(?i){KEYWORD}(:\s*|\s+)(issues? +)?{REFERENCE}")
MENTION = re.compile(r"(?<![A-Za-z0-9])@\w")
PIECES = [
    *["Closes ", "fixes: ", "RESOLVED", "implements ", "reopen ", "issue ", "#1", "o/r#2", "GH-3"],
    *["!4", "JIRA-5", "[issue:6]", "https://x.test/o/r/issues/7", "https://x.test/o/r/pull/%38"],
    *["@", "ann", "@org/team", "&#64;", "&commat;", "&#35;", "&num;", "#", "1", "/merge", "/"],
    *["<!--", "-->", "<img src=x>", "<details>", "<", "![", "[", "]", "(x)", ": x", "&", "\\"],
    *["```", "~~~", "`", "*", "_", "> ", "- ", " ", "    ", "\n", "\n\n", "\r", "\x1b[0m", "\0"],
]
words = st.lists(st.sampled_from(PIECES), max_size=14).map("".join)
PARSER = MarkdownIt("commonmark")


@settings(max_examples=400)
@given(words)
def test_no_words_make_a_forge_act(text):
    assert not CLOSES.search(defused(text))
    assert not MENTION.search(defused(text))
    for safe in (inert(text), quoted(text)):
        blocks = PARSER.parse(f"{safe}\n\nOurs")
        tokens = [*blocks, *(child for block in blocks for child in block.children or ())]
        shown = "\n".join(token.content for token in tokens if token.type == "text")
        for seen in (safe, shown):
            assert not CLOSES.search(seen)
            assert not MENTION.search(seen)
            assert not re.search(r"(?i)(#|GH-)\d", seen)
        assert not re.search(r"(?m)^/\w+(\s|$)|<!--", safe)
        kinds = {token.type for token in tokens}
        assert not kinds & {"html_block", "html_inline", "image", "link_open"}
        assert (blocks[-2].content, blocks[-2].level) == ("Ours", 1)
    assert inert(text).replace(BREAK, "").startswith(re.sub("\r|\0|\x1b\\[0m", "", text))


@pytest.mark.parametrize(
    "text",
    [
        "fix(parser): read 1h30m (#12)",
        "Refs: #12",
        'Fixes: 54a4f0239f2e ("Free the page")',
        "Co-authored-by: helper[bot] <1+helper[bot]@users.noreply.forge.test>",
    ],
)
def test_what_only_refers_is_left_as_it_is_in_a_commit(text):
    assert defused(text) == text


def test_ordinary_markdown_is_left_as_it_is():
    text = "I **fixed** `a < b`:\n\n- see https://x.test/docs\n\n```\n/bin/run\n```"
    assert inert(text) == text


@pytest.mark.parametrize("order", ["[skip ci]", "[CI SKIP]", "[no ci]", "skip-checks: true"])
def test_no_words_turn_ci_off(order):
    assert order not in defused(f"Tidy up {order}")
