"""What a sandbox sees of the installs under the user's home, and what it does not."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from keiyaku.sandbox.tools.cleaning import Cleaner
from support.project import write
from support.sandboxes import Sandboxes

SECRET = "made-up-password"


@pytest.fixture
def box(backend, project, tmp_path):
    return Sandboxes(project, tmp_path)


@pytest.fixture
def home():
    return Path.home()


def program(path, text):
    write(path.parent, {path.name: text})
    path.chmod(0o755)
    return path


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


def with_path(*entries):
    return {"PATH": os.pathsep.join([*map(str, entries), os.environ["PATH"]])}


def venv(path):
    """Returns its site-packages."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", path], check=True)
    return next(path.glob("lib/*/site-packages"))


def test_a_tool_in_its_own_venv_runs_with_its_editable_install(box, home):
    tool = home / ".local/share/pipx/venvs/tool"
    write(venv(tool), {"tool.pth": f"{home}/code/tool\n"})
    source = {"pyproject.toml": "[project]", ".env": SECRET, "tool/__init__.py": "print(42)"}
    write(home / "code/tool", source)
    write(home, {".local/share/notes": SECRET, ".bashrc": SECRET})
    link(home / ".local/bin/tool", program(tool / "bin/tool", f"#!{tool}/bin/python\nimport tool"))
    env = with_path(home / ".local/bin")
    assert box.succeed("tool", env=env) == "42"
    hidden = [home / "code/tool/.env", home / ".local/share/notes", home / ".bashrc"]
    assert box.readable(hidden, env=env) == []


def test_what_pip_installed_for_the_user_can_be_imported(box, home):
    version = f"python{sys.version_info.major}.{sys.version_info.minor}"
    write(home, {f".local/lib/{version}/site-packages/answer.py": "print(42)"})
    assert box.succeed(f"{os.path.realpath(sys.executable)} -m answer") == "42"


def test_a_directory_on_path_does_not_open_what_is_around_it(box, home):
    hidden = [".bashrc", "other/.env", "other/lib/a.rb", "plain/notes", ".cargo/credentials.toml"]
    write(home, dict.fromkeys(hidden, SECRET))
    places = [home, home / "other", home / "other/bin", home / "plain/bin", home / ".cargo/bin"]
    for number, place in enumerate(places):
        program(place / f"tool{number}", f"#!/bin/sh\necho {number}")
    env = with_path(*places)
    assert box.succeed("tool0; tool1; tool2; tool3; tool4", env=env).split() == list("01234")
    assert box.readable([home / name for name in hidden], env=env) == []


def test_an_install_is_shown_without_the_logins_in_it(box, home):
    node = ".nvm/versions/node/v22.0.0"
    shown = [f"{node}/lib/node_modules/a.js", "conda/conda-meta/history", "jdk/lib/modules"]
    write(home, dict.fromkeys([*shown, "conda/bin/conda"], "text"))
    logins = {
        f"{node}/etc/npmrc": f"//example.invalid/:_authToken={SECRET}",
        "conda/.condarc": f"channels:\n  - https://example.invalid/t/{SECRET}/mine",
        "conda/envs/app/etc/conda/activate.d/env.sh": f"export API_KEY={SECRET}",
    }
    write(home, logins)
    env = with_path(home / "conda/bin") | {"JAVA_HOME": str(home / "jdk")}
    found = box.readable([home / name for name in (*shown, *logins)], env=env)
    assert found == [home / name for name in shown]


def test_a_named_script_is_shown_with_its_interpreter(box, home):
    write(venv(home / "venvs/agent"), {"answer.py": "print(42)"})
    script = program(home / "code/agent", f"#!{home}/venvs/agent/bin/python\nimport answer")
    write(home, {"code/notes": SECRET, ".ssh/id_rsa": SECRET})
    words = [str(script), str(home / "code"), f"--key={home}/.ssh/id_rsa"]
    assert box.succeed(str(script), programs=words) == "42"
    assert box.readable([home / "code/notes", home / ".ssh/id_rsa"], programs=words) == []


@pytest.mark.parametrize("where", ["project", "work", "feature"])
def test_nothing_that_a_stranger_could_have_written_is_followed(
    box, project, home, tmp_path, where
):
    project.git("worktree", "add", "-q", tmp_path / "feature")
    checkout = tmp_path / where
    secrets = [program(home / "private/bin/python3", SECRET), home / "private/lib/notes.py"]
    write(home, {"private/lib/notes.py": SECRET})
    write(checkout, {".venv/pyvenv.cfg": f"home = {home}/private/bin\n"})
    write(checkout, {".venv/lib/python3.11/site-packages/a.pth": f"{home}/private/lib\n"})
    program(checkout / ".venv/bin/tool", f"#!{secrets[0]}\n")
    link(checkout / ".venv/bin/python", secrets[0])
    link(checkout / "bin", home / "private/bin")
    link(checkout / "jdk", home / "private")
    link(home / "bin/tool", checkout / ".venv/bin/python")
    env = with_path(checkout / ".venv/bin", checkout / "bin", home / "bin")
    env |= {"JAVA_HOME": str(checkout / "jdk"), "PIP_FIND_LINKS": str(checkout / "jdk")}
    assert box.readable(secrets, env=env, programs=[str(checkout / ".venv/bin/tool")]) == []


def test_the_projects_activated_venv_finds_its_python_under_the_home(box, project, home):
    real = Path(os.path.realpath(sys.executable))
    version = f"python{sys.version_info.major}.{sys.version_info.minor}"
    (home / "python/bin").mkdir(parents=True)
    shutil.copy(real, home / "python/bin/python3")
    link(home / "python/lib" / version, Path(os.__file__).parent)
    make = [home / "python/bin/python3", "-m", "venv", "--without-pip", project.root / "env"]
    subprocess.run(make, check=True)
    env = with_path(project.root / "env/bin")
    said = box.succeed("python -c 'import sys; print(sys.base_prefix)'", env=env)
    assert said == str(home / "python")


def test_a_bundle_of_certificates_is_shown_unless_it_holds_a_key(box, home):
    bundle = "-----BEGIN CERTIFICATE-----\n"
    write(home, {"ca.pem": bundle, "mine.pem": f"{bundle}-----BEGIN PRIVATE KEY-----\n"})
    env = {"SSL_CERT_FILE": str(home / "ca.pem"), "PIP_CERT": str(home / "mine.pem")}
    assert box.readable([home / "ca.pem", home / "mine.pem"], env=env) == [home / "ca.pem"]


def test_tests_can_write_under_the_home(box, home):
    write(home, {".local/share/mise/installs/a": "", ".cargo/config.toml": "", ".gradle/a": ""})
    box.succeed("mkdir ~/.cache/a ~/.local/share/a ~/.config/a ~/.a && mkdir -p $XDG_CACHE_HOME/a")
    assert not (home / ".a").exists()


def test_pyenv_does_not_rewrite_its_shims(box, home):
    program(home / ".pyenv/libexec/pyenv-rehash", "#!/bin/sh\nexit 1")
    hooks = 'for hook in "$PYENV_HOOK_PATH"/exec/*.bash; do source "$hook"; done'
    program(home / ".pyenv/shims/pip", f"#!/bin/bash\n{hooks}\nexec bash -c pyenv-rehash")
    box.succeed("pip install", env=with_path(home / ".pyenv/shims", home / ".pyenv/libexec"))


def test_a_gradle_that_the_wrapper_has_unpacked_is_offered_read_only(box, home):
    place = "wrapper/dists/gradle-9-bin/digest"
    files = {"gradle-9/bin/gradle": "42", "gradle-9-bin.zip.ok": "", "gradle-9-bin.zip.lck": ""}
    write(home / ".gradle" / place, files)
    script = f"cd $GRADLE_USER_HOME/{place} && : >gradle-9-bin.zip.lck && cat gradle-9/bin/gradle"
    assert box.succeed(f"{script} && ! touch gradle-9/new 2>/dev/null") == "42"


@pytest.mark.parametrize(
    ("form", "text", "cleaned"),
    [
        ("lines", f"a=1\n_auth={SECRET}\n; {SECRET}\ncache=/x\n{SECRET}", "a=1\n"),
        ("lines", f'"//host/:_authToken" "{SECRET}"\nregistry "http://h"', 'registry "http://h"\n'),
        ("lines", f"signing.password=one\\\n  more {SECRET}\nmavenUser=me\na: 1", "a: 1\n"),
        ("lines", f"org.gradle.jvmargs=-Dhttp.proxyPassword={SECRET}", ""),
        (
            "ini",
            f"[a]\nurl = https://{SECRET}@h\n  https://i",
            "[a]\nurl = https://h\n  https://i\n",
        ),
        ("ini", f"[a]\npassword =\n  {SECRET}\n# {SECRET}", "[a]\n"),
        ("toml", f"not toml {SECRET}", ""),
        ("yaml", f"a:\n  npmAuthIdent: {SECRET}\n  b: 1\nc: ${{NPM_TOKEN}}", "a:\n  b: 1\n"),
    ],
)
def test_settings_lose_their_logins_and_what_is_not_understood(form, text, cleaned):
    assert getattr(Cleaner(lambda _, value: value), form)(text) == cleaned


def test_toml_keeps_its_shape():
    text = (
        f'[[index]]\nurl = "https://me:{SECRET}@h"\ndefault = true\n[a."b.c"]\ntoken = "x"\nn = 1'
    )
    cleaned = tomllib.loads(Cleaner(lambda _, value: value).toml(text))
    assert cleaned == {"index": [{"url": "https://h", "default": True}], "a": {"b.c": {"n": 1}}}
