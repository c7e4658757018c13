"""Running the rules of concerns on texts, with no repository."""

from keiyaku.evidence.concerns import paths, rules
from keiyaku.evidence.concerns.change import Change


def concerns_of(kind, before, after):
    """`after` has only the files that changed, and None for one that was deleted."""
    tree = {path: text for path, text in (before | after).items() if text is not None}
    tests = {path: text for path, text in tree.items() if paths.is_test(path) or ".rs" in path}
    texts = {path: (before.get(path), text) for path, text in after.items() if paths.is_read(path)}
    found = rules.find(Change(texts, lambda _: tests, lambda: list(tree)))
    for concern in found:
        text = concern.text.removeprefix("(removed)").strip()
        version = tree
        if text != concern.text:
            version = before
        if concern.kind != "not-searched":
            line = version[concern.path].split("\n")[concern.line - 1]
            assert " ".join(line.split()).startswith(text.removesuffix("…"))
    return [concern for concern in found if concern.kind == kind]


def in_file(kind, path, after, before=""):
    return concerns_of(kind, {path: before}, {path: after})


def function(ending, body):
    """A file in which `weigh` takes `name`, and has this body."""
    return {
        "py": "def weigh(name):\n    {}\n".format(body.replace("\n", "\n    ")),
        "js": f"function weigh(name) {{\n  {body}\n}}\n",
        "ts": f"export function weigh(name: string): number {{\n  {body}\n}}\n",
        "go": f"package p\nfunc weigh(name string) (int, error) {{\n\t{body}\n}}\n",
        "rs": f"pub fn weigh(name: &str) -> u32 {{\n    {body}\n}}\n",
        "java": f"class A {{\n  static int weigh(String name) {{\n    {body}\n  }}\n}}\n",
        "c": f"int weigh(const char *name) {{\n{body}\n}}\n",
    }[ending]


def in_function(kind, ending, body, before=None):
    old = ""
    if before:
        old = function(ending, before)
    return in_file(kind, f"src/a.{ending}", function(ending, body), old)
