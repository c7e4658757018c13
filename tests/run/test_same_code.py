import json
import os
import venv

import pytest

from support.project import write

VERDICT = json.dumps({"satisfied": True, "summary": "Fine"})


def run(project, check, work, review, env=None):
    for name, script in ("worker", work), ("critic", f"{review}; echo '{VERDICT}'"):
        command = ["bash", "-ec", f"prompt=$(cat); {script}"]
        project.archetype(name, provider="command", command=command)
    task = ("--objective", "Change it", "--check", check, "--rounds", "1")
    return project.json("run", *task, "--reviewer", "critic", env=env)["outcome"]


@pytest.mark.parametrize("install", ["editable", "PYTHONPATH"])
def test_workers_and_reviewers_import_their_own_code(project, backend, install):
    project.commit({".gitignore": ".venv\n", "src/shop.py": "V = 1\n"})
    venv.create(project.root / ".venv", symlinks=True)
    env = {"PATH": f"{project.root}/.venv/bin:{os.environ['PATH']}"}
    if install == "editable":
        [site] = project.root.glob(".venv/lib/*/site-packages")
        write(site, {"shop.pth": f"{project.root}/src\n"})
    else:
        env["PYTHONPATH"] = f"{project.root}/src"
    test = "python -Bc 'import shop, new; assert shop.V == 22'"
    work = f"echo V = 22 > src/shop.py; touch src/new.py; {test}; git add -A; git commit -qm Work"
    assert run(project, test, work, test, env) == "landed"


def test_a_linked_npm_package_is_the_workers_own(project, backend):
    if not backend.can_remap:
        test = "grep -qx 1 node_modules/shop/index.js"  # Only Python can be redirected there.
    else:
        test = "grep -qx 2 node_modules/shop/index.js"
    ignored = "node_modules\n"
    project.commit({".gitignore": ignored, ".worktreeinclude": ignored, "shop/index.js": "1\n"})
    (project.root / "node_modules").mkdir()
    (project.root / "node_modules/shop").symlink_to(project.root / "shop")
    assert run(project, test, f"echo 2 > shop/index.js; {test}", test) == "landed"


def test_a_reviewer_has_the_setup_and_the_included_files_with_their_links(project):
    ignored = "node_modules/\n"
    project.commit({".gitignore": f"{ignored}made\n", ".worktreeinclude": ignored})
    write(project.root, {"node_modules/tool/cli.js": "", "node_modules/.bin/.keep": ""})
    (project.root / "node_modules/.bin/tool").symlink_to("../tool/cli.js")
    project.settings(worktree={"create": [{"argv": ["touch", "made"]}]})
    test = 'test -f made; test "$(readlink node_modules/.bin/tool)" = ../tool/cli.js'
    assert run(project, test, f"{test}; touch work", f"{test}; git diff main HEAD >&2") == "landed"
