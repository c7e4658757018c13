"""Real patches of every kind become the right lines, and nothing in them hides or runs."""

import os
import re
from html import unescape

from keiyaku.git.commits import FileStat, file_stats, patch
from keiyaku.git.run import Git
from keiyaku.web.diff import layout, paint
from keiyaku.web.diff.parse import File, Hunk, Line, parse
from keiyaku.web.terms import Part, parts_of
from support.project import write

ODD = 'a "b" -> c\n\u202e.txt'


def text_of(line):
    return unescape(re.sub("<[^>]*>", "", line.html))


def test_every_kind_of_change_is_told_apart(project):
    root = project.root
    before = {"gone": "a\n", "old": "kept\n" * 5, "run": "b\n", "link": "c\n", "ends": "one\n"}
    project.commit(before | {"code.py": "x = 1\n\nsize = old + 2\n"})
    after = {"gone": None, "old": None, "new": "kept\n" * 5, "link": None, "empty": ""}
    after |= {"ends": "one\r\ntwo", "image": "\0", ODD: "diff --git a/x b/x\n@@ -1 +1 @@\n"}
    write(root, after | {"code.py": "x = 1\n\nsize = new + 2\n"})
    write(root, {os.fsdecode(b"z\xfe"): "first\n", os.fsdecode(b"z\xff"): "second\n"})
    (root / "run").chmod(0o755)
    (root / "link").symlink_to("run")
    project.git("add", "-A")
    project.git("commit", "-qm", "All kinds")

    git = Git(root)
    shown = layout.lay_out(parse(patch(git, "main^", "main"), file_stats(git, "main^", "main")))
    found = [(s.name, s.file.labels, [text_of(line) for line in layout.lines_of(s)]) for s in shown]
    assert found == [
        ('a "b" -> c\\n\\u202e.txt', ["added"], ["diff --git a/x b/x", "@@ -1 +1 @@"]),
        ("code.py", [], ["x = 1", "", "size = old + 2", "size = new + 2"]),
        ("empty", ["added", "empty"], []),
        ("ends", [], ["one", "oneCR", "twono final newline"]),
        ("gone", ["removed"], ["a"]),
        ("image", ["added", "binary"], []),
        ("link", ["was a plain file, now a symbolic link"], ["c", "runno final newline"]),
        ("new", ["renamed"], []),
        ("run", ["was a plain file, now executable"], []),
        ("z?", ["added"], ["first"]),
        ("z?", ["added"], ["second"]),
    ]
    code = list(layout.lines_of(shown[1]))
    assert [(line.old, line.new) for line in code] == [(1, 1), (2, 2), (3, 0), (0, 3)]
    assert code[3].html == 'size = <mark>new</mark> + <span class="n">2</span>'


def added(path, texts):
    lines = [Line("add", 0, number, text) for number, text in enumerate(texts, 1)]
    return File(FileStat(path, len(lines), 0), hunks=[Hunk("@@", lines)])


def test_markup_stays_text_and_what_would_not_show_is_spelled_out():
    texts = ["\ufeff<script>é</script>", "a\u202eb\u200bc\x1b\rd\u3164\U000e0041", "x" * 10_005]
    for path in ("page.html", "no-lexer"):
        lines = list(layout.lines_of(layout.lay_out([added(path, texts)])[0]))
        assert "<script" not in lines[0].html
        assert [text_of(line) for line in lines] == [
            "\\ufeff<script>é</script>",
            "a\\u202eb\\u200bc\\x1b\\rd\\u3164\\U000e0041",
            "x" * paint.LONGEST_SHOWN + "5 more characters are not shown",
        ]


def test_a_long_change_gets_its_colours_later_and_a_huge_file_is_folded():
    sizes = (layout.COLOURED_AT_ONCE + 1, layout.MOST_LINES + 7, 1)
    files = [added("a.py", ["pass"] * size) for size in sizes]
    long, huge, short = layout.lay_out(files)
    assert long.plain and next(layout.lines_of(long)).html == "pass"
    assert (huge.chunks, huge.left_out) == ([], sizes[1])
    assert next(layout.lines_of(short)).html == '<span class="k">pass</span>'
    assert [shown.left_out for shown in layout.lay_out(files, only=1)] == [sizes[0], 7, 1]


def test_the_terms_lose_nothing_but_their_title():
    document = "# It\n\n[a]: b\n\n## Criteria\n- One\n\n```bash hidden\n## no\n```\nEnd\n"
    assert parts_of(document) == [
        Part("text", "[a]: b"),
        Part("heading", "Criteria"),
        Part("text", "- One"),
        Part("code", "## no", hidden=True),
        Part("text", "End"),
    ]
