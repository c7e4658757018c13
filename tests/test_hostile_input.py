"""Whatever our parsers are given, they answer or refuse. Whatever fails, nothing is lost."""

import os
import subprocess
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keiyaku.api.evidence import _measure_lines
from keiyaku.contract.terms import amend, parse, paths
from keiyaku.errors import KeiyakuError
from keiyaku.evidence.shell.strict import strict
from keiyaku.evidence.tests import manifests
from keiyaku.evidence.tests.check_scripts import Machinery
from keiyaku.system import front_matter
from keiyaku.system.text import printable
from keiyaku.task import files, query
from keiyaku.task.compose import Outline
from support.contracts import ungated
from support.project import write

PIECES = [
    *"\n\n  \t\r#`*-+@:,'\"\\/(){}[]<>|&!$=~?%;\x00\x1b\u2028\ufeffé",
    *"---\n|## |```|title: |needs|state|priority|Region|Verification|bash|Append: ".split("|"),
    *"Remove: |Criterion |pri=| and |not |make|npm run |sh |-c |python -m".split("|"),
    *'{"command": |"edit"|null|1|**|<<E|&a|!!binary|[tool.pytest]|scripts'.split("|"),
]
DOCUMENT = "# T\n## Objective\nO\n"
PARSERS = {
    "contract": lambda text: parse.parse(DOCUMENT + text),
    "amendment": lambda text: amend.apply(DOCUMENT, f"## {text}"),
    "task as terms": lambda text: parse.parse(parse.of_task("T", text)),
    "pattern": lambda text: paths.covers([text], "a/b") or paths.overlap([text], ["a/*"]),
    "front matter": lambda text: front_matter.split(f"---\n{text}\n---\n", "f"),
    "task": lambda text: files.parse(f"---\ntitle: T\n{text}\n---\n", "task/t", "f"),
    "plan": lambda text: Outline(f"+ {text}"),
    "query": lambda text: query.select(text, [], str),
    "records": lambda text: _measure_lines(text, ["test", "run:make"]),
    "strict shell": lambda text: strict(text, "bash"),
    "machinery": lambda text: Machinery(lambda _: text, lambda _: None).trace(text),
    "manifest": lambda text: [
        manifests.with_runner_of(n, "", text) for n in ("a.toml", "a.cfg", "a.json")
    ],
}


@pytest.mark.parametrize("name", PARSERS)
@settings(max_examples=int(os.environ.get("FUZZ_EXAMPLES", 100)))
@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_a_parser_answers_or_refuses(name, text):
    with suppress(KeiyakuError):
        PARSERS[name](text)


@given(st.text())
def test_no_control_character_reaches_a_terminal(text):
    assert not any((c < " " and c not in "\n\t") or "\x7f" <= c <= "\x9f" for c in printable(text))


@pytest.mark.parametrize(
    "verb", [("bind",), ("task", "compose"), ("evidence", "--from"), ("amend", "x")]
)
def test_endless_input_is_refused_within_a_cap_on_memory(project, verb):
    command = f"ulimit -v 500000; yes | keiyaku {' '.join(verb)} -"
    done = subprocess.run(["bash", "-c", command], cwd=project.root, capture_output=True, text=True)
    assert (done.returncode, "larger than the limit" in done.stderr) == (1, True)


@pytest.mark.agent  # It needs namespaces of its own, as those do.
def test_a_disk_that_fills_loses_nothing(project, tmp_path):
    write(tmp_path, {"disk/.keep": "", "terms.md": DOCUMENT})
    script = """
        mount -t tmpfs -o size=3m none disk; cp -r project disk; cd disk/project
        export KEIYAKU_HOME=$PWD/../home KEIYAKU_DEBUG=
        keiyaku task add Kept; keiyaku bind ../../terms.md --gates ""
        echo precious > "$(echo ../home/worktrees/*/t)/work"
        for spare in 0 8 24 48 80 120; do
            head -c ${spare}K /dev/zero > ../spare; cat /dev/zero > ../filler; rm ../spare
            keiyaku task update kept --body "$(seq 20000)"; keiyaku deliver t --include-dirty
            rm ../filler
        done > /dev/null
        keiyaku reconcile; keiyaku deliver t --include-dirty; keiyaku task doctor
        echo "$(cat work) $(git rev-list --count main) $(git status --short -uno)."
    """
    done = subprocess.run(
        ["unshare", "-rm", "bash", "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert "No space left" in done.stderr
    assert "a bug in Keiyaku" not in done.stderr
    assert done.stdout.endswith("all tasks are sound\nprecious 2 .\n"), done.stdout + done.stderr


@pytest.mark.agent
@pytest.mark.parametrize("name", ["new", "old"])
def test_a_checkout_that_ran_out_of_room_follows_later(project, name):
    write(project.root, {"small/old": "old"})
    project.git("add", "small")
    project.git("commit", "-m", "Small")
    contract = ungated(project).commit({f"small/{name}": "x" * 40_000})
    script = f"""
        mount -t tmpfs -o size=64k none small; git checkout -q small
        head -c 40K /dev/zero > small/filler
        keiyaku deliver {contract.id}; rm small/filler; keiyaku status > /dev/null
        echo "$(wc -c < small/{name}) $(git status --short)."
    """
    done = subprocess.run(
        ["unshare", "-rm", "bash", "-c", script], cwd=project.root, capture_output=True, text=True
    )
    assert done.stdout.endswith("40000 .\n"), done.stdout + done.stderr
    assert f"unable to write file small/{name}" in done.stderr
