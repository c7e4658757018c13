"""`init` finds a project's checks, says truly how they do, and adds to the settings."""

import json
import os
import pty
import subprocess

import pytest

from keiyaku import World, settings
from keiyaku.git.run import Git
from keiyaku.git.trees import Tree
from keiyaku.init.toolchains import registry
from support.exams import scripted
from support.hints import follow, said
from support.workers import Shell

PYTEST = '[project]\nname = "a"\n[build-system]\n[dependency-groups]\ntests = ["pytest>=8"]\n'
POETRY = '[tool.poetry.group.dev.dependencies]\npytest = "*"\nruff = "*"\n[tool.ruff]\n'


def package(**scripts):
    return json.dumps({"scripts": {"test": "jest", **scripts}, "devDependencies": {"jest": "*"}})


def written(project):
    return json.loads((project.root / settings.PROJECT_FILE).read_text())


@pytest.mark.parametrize(
    ("files", "reused", "each_time", "checks"),
    [
        (
            {"uv.lock": "", "pyproject.toml": PYTEST, "Makefile": "test:\n"},
            ["uv sync --frozen --group=tests --no-install-workspace"],
            ["uv sync --frozen --group=tests"],
            ["uv run --no-sync python -m pytest"],
        ),
        (
            {"pyproject.toml": POETRY},
            ["--no-root --no-directory"],
            ["poetry install --no-interaction"],
            ["poetry run python -m pytest", "poetry run ruff check --no-fix ."],
        ),
        (
            {"pyproject.toml": PYTEST, "requirements.txt": "click\n"},
            [".venv/.gitignore", "--requirement=requirements.txt pytest>=8"],
            ["--editable ."],
            [".venv/bin/python -m pytest"],
        ),
        (
            {"requirements.txt": "-e .\n", "test_a.py": ""},
            [".venv/.gitignore"],
            ["--requirement=requirements.txt pytest"],
            [".venv/bin/python -m pytest"],
        ),
        (
            {"package.json": package(lint="eslint --fix", build="tsc"), "package-lock.json": ""},
            ["npm ci"],
            [],
            ["npm run test"],
        ),
        (
            {"package.json": package(prepare="tsc"), "package-lock.json": ""},
            [],
            ["npm ci"],
            ["npm run test"],
        ),
        (
            {
                "package.json": package(build="tsc", typecheck="tsc"),
                "pnpm-lock.yaml": "",
                "test/a.test.js": "require('../dist/a')",
            },
            ["pnpm install --frozen-lockfile"],
            ["pnpm run build"],
            ["pnpm run test", "pnpm run typecheck"],
        ),
        (
            {"package.json": package(), "yarn.lock": "__metadata:\n"},
            ["yarn install --immutable"],
            [],
            ["yarn run test"],
        ),
        ({"go.mod": "", "go.sum": ""}, ["go mod download"], [], ["go test ./...", "go vet ./..."]),
        (
            {"Cargo.toml": "[workspace]\n", "Cargo.lock": ""},
            ["cargo fetch --locked"],
            [],
            ["cargo test --workspace"],
        ),
        (
            {
                "Makefile": "test := 1\nall check: a\n\ttrue\n",
                "package.json": package(test="echo no test specified"),
            },
            [],
            [],
            ["make check"],
        ),
    ],
)
def test_only_a_step_that_installs_dependencies_has_inputs(
    project, files, reused, each_time, checks
):
    (found,) = registry.find(Tree(Git(project.root), project.commit(files)))
    assert list(found.checks.values()) == checks
    assert [bool(step.globs) for step in found.setup] == [True] * len(reused) + [False] * len(
        each_time
    )
    for step, ending in zip(found.setup, [*reused, *each_time], strict=True):
        assert " ".join(step.argv).endswith(ending)


def test_an_install_is_reused_only_while_all_that_it_reads_is_the_same(project):
    def inputs_of_install(files):
        (found,) = registry.find(Tree(Git(project.root), project.commit(files)))
        return found.setup[-1].inputs

    def needing(where):
        manifest = {"main": "./a.js", "scripts": {"test": "jest"}}
        return {"package.json": json.dumps(manifest | {"dependencies": {"a": where}})}

    for line in (".", "libs/a", "a-1-py3-none-any.whl", "a @ file:a", "-e a[b]", "-f wheels"):
        files = {"requirements.txt": "-r deps/a.txt\n", "deps/a.txt": f"six\n{line}\n"}
        files["test_a.py"] = ""
        assert not inputs_of_install(files), line
    remote = "# see a/b\n-c pins.txt\nsix  # a/b\n-e git+https://example.com/a\nb @ https://example.com/b.whl\n"
    inputs = inputs_of_install({"deps/a.txt": remote, "deps/pins.txt": "six==1\n"})
    assert {"deps/a.txt", "deps/pins.txt"} <= set(inputs)

    project.git("rm", "-q", "requirements.txt", "test_a.py")
    project.git("commit", "-qm", "Leave Python")
    for where in ("file:libs/a", "./libs/a", "portal:libs/a", "vendor/a.tgz"):
        assert not inputs_of_install(needing(where)), where
    assert "**/*.prisma" in inputs_of_install(needing("^1") | {"db/schema.prisma": ""})


def test_it_names_what_a_worktree_would_deliver_by_mistake(project):
    def notes(files):
        found = registry.find(Tree(Git(project.root), project.commit(files)))
        return sorted(note.split()[1] for toolchain in found for note in toolchain.notes)

    files = {
        ".gitignore": "",
        "Cargo.toml": "",
        "setup.py": "",
        "test_a.py": "",
        "package.json": package(),
    }
    assert notes(files) == ["*.egg-info", "/target", "Cargo.lock", "node_modules"]
    assert notes({".gitignore": "*.egg-info/\ntarget\nCargo.lock\nnode_modules/\n"}) == []


def test_it_shows_red_as_red_adds_to_the_settings_and_trusts_only_its_own(project):
    tests = "def test_good():\n    pass\n\n\ndef test_bad():\n    assert False\n"
    project.commit(
        {"Makefile": "test:\n\tpython -m pytest -q\nlint:\n\tfalse\n", "test_a.py": tests}
    )
    (project.root / "test_a.py").write_text("")  # Only the target counts.
    theirs = {"proof": "none", "otherTool": {"a": [1]}, "run": {"reviewer": "pi"}}
    project.settings(trusted=False, **theirs)
    nothing_to_do = json.dumps({"tasks": [], "notes": "It is done already."})
    scripted(project, "worker", f"echo '{nothing_to_do}'")

    shown = project.run("init").stdout
    assert "check tests is red: make test (exit 2, 1 test passed" in shown
    assert '"knownFailures": ["test_a.py::test_bad"]' in shown
    assert "check lint is red" in shown
    assert 'add "examiner": "worker"' in shown
    assert written(project) == theirs

    done = follow(project, shown, "cli/init: keiyaku init --yes")
    run = {"reviewer": "pi", "worker": "worker"}
    assert written(project) == theirs | {"checks": {"tests": {"run": "make test"}}, "run": run}
    world = World.at(project.root)
    assert {each.name for each in settings.untrusted(world)} == {"proof", "run.reviewer"}
    assert "done already" in follow(project, done, "cli/init: keiyaku plan GOAL", GOAL="Anything")

    project.settings(trusted=False, **written(project), knownFailures=["test_a.py::test_bad"])
    follow(project, shown, "cli/init: keiyaku trust")
    before = written(project)
    again = project.run("init", "--yes").stdout
    assert "`knownFailures` lists them all" in again
    assert written(project) == before


def test_a_setup_that_meets_a_wall_writes_nothing_and_says_how_to_allow_it(project, monkeypatch):
    project.commit({"Makefile": "test:\n\ttrue\n"})
    monkeypatch.setenv("INDEX_TOKEN", "made-up-for-this-test")
    step = {"argv": ["sh", "-c", ": ${INDEX_TOKEN:?is not set}"]}
    project.settings(worktree={"create": [step]})
    refused = project.run("init", "--yes", exit=1).stdout
    assert "keiyaku allow --variable INDEX_TOKEN" in refused
    assert "checks" not in written(project)
    project.run("allow", "--variable", "INDEX_TOKEN")
    assert "tests is green" in follow(project, refused, "cli/init: keiyaku init --yes")
    assert written(project)["worktree"] == {"create": [step]}


def test_with_no_sandbox_nothing_runs_unasked_and_a_person_can_take_an_examiner(project, tmp_path):
    ran = tmp_path / "ran"
    project.commit({"Makefile": f"test:\n\ttouch {ran}\n"})
    project.user_settings(sandbox="off")
    scripted(project, "worker", "true")
    assert "nothing was tried" in said(project, "init")
    assert not ran.exists()

    ours, theirs = pty.openpty()
    os.write(ours, b"y\ny\ny\n")
    subprocess.run(["keiyaku", "init"], cwd=project.root, stdin=theirs, stderr=theirs, check=True)
    os.close(ours)
    os.close(theirs)
    assert ran.exists()
    assert written(project)["run"] == {"worker": "worker", "examiner": "worker"}


def test_a_worker_cannot_run_it(project):
    assert "only a person can" in Shell(project)("keiyaku init --yes 2>&1; true")
