"""What every back end must give. A new one is held to this as soon as it is in the registry."""

import os
import shlex
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from keiyaku import KeiyakuError, World
from keiyaku.sandbox import places
from keiyaku.sandbox.backends import landlock
from keiyaku.sandbox.model import Grant, Needs, Rule
from keiyaku.sandbox.site import Site
from support.project import write

SECRET = "made-up-secret"


class Box:
    """Runs scripts in a sandbox whose working directory is outside the project."""

    def __init__(self, project, tmp_path):
        self.world = World.at(project.root)
        self.workdir = tmp_path / "work"
        self.workdir.mkdir()
        self.place = self.world.home / "scratch/place"

    def site(self, env=None, **grant):
        wanted = {"workdir": self.workdir, "writable": [self.workdir], "place": self.place}
        return Site(self.world, Grant(**wanted | grant), os.environ | (env or {}))

    def __call__(self, script, env=None, **grant):
        with self.site(env, **grant) as site:
            return site.run(["bash", "-c", script], 120, bool).output

    def which_succeed(self, scripts, **options):
        each = (f"({script}) >/dev/null 2>&1 && echo {n}" for n, script in enumerate(scripts))
        return [scripts[int(n)] for n in self("; ".join(each) + "; true", **options).split()]


@pytest.fixture
def box(backend, project, tmp_path):
    return Box(project, tmp_path)


@pytest.fixture
def service():
    """The port of a server on this machine, as a user's database would be."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server.getsockname()[1]


def python(code):
    return f"python -c {shlex.quote(code)}"


def connect(port):
    return f"exec 9<>/dev/tcp/127.0.0.1/{port}"


def test_it_reads_the_system_and_the_project_and_nothing_else(box, project, tmp_path):
    home = Path.home()
    hidden = [".bashrc", ".ssh/id_ed25519", ".m2/settings-security.xml", "other/.env", "notes"]
    write(home, dict.fromkeys(hidden, SECRET))
    write(tmp_path, {"beside/.env": SECRET})
    write(box.world.state, {"contracts.sqlite": SECRET})
    write(box.world.home, {"akuma/a.md": SECRET, "worktrees/another/a/file": SECRET})
    allowed = ["cat /etc/passwd", f"cat {project.root}/README.md", f"ls {project.root}"]
    refused = [f"cat {home / name}" for name in hidden] + [f"cat ~/{name}" for name in hidden]
    refused += [f"cat {tmp_path}/beside/.env", f"ls {home}/other", "test -s <(cat /etc/shadow)"]
    refused += [f"cat {box.world.state}/contracts.sqlite", f"cat {box.world.home}/akuma/a.md"]
    refused += [f"cat {box.world.home}/worktrees/another/a/file"]
    assert box.which_succeed(allowed + refused) == allowed


def test_it_writes_only_its_own_places(box, project, tmp_path):
    write(Path.home(), {"file": "whole"})
    allowed = ["touch new", "mkdir -p ~/.local/share/app", 'touch "$TMPDIR/a"', "echo >/dev/null"]
    allowed += ['mkdir -p "$XDG_CACHE_HOME/app"', "mkdir d && touch f && mv f d/ && ln d/f g"]
    refused = [f"echo x >> {project.root}/README.md", f"touch {project.root}/new"]
    refused += [f"rm {project.root}/README.md", "touch /etc/keiyaku-test", "touch /new"]
    refused += [python(f"import os; os.truncate('{project.root}/README.md', 0)")]
    refused += [f"echo x > {Path.home()}/file", f"mkdir -p {Path.home()}/new", "touch ../new"]
    assert box.which_succeed(allowed + refused) == allowed
    assert (Path.home() / "file").read_text() == "whole"
    assert not (Path.home() / "new").exists()
    assert not (tmp_path / "new").exists()
    assert not (Path.home() / ".local").exists()
    assert project.git("status", "--short") == ""


def test_a_link_does_not_lead_out(box):
    write(Path.home(), {"secret": SECRET})
    assert SECRET not in box(f"ln -s {Path.home()}/secret a; ln {Path.home()}/secret b; cat a b")


def test_a_project_s_link_opens_nothing(box, project):
    write(Path.home(), {"other/secret": SECRET})
    (project.root / ".keiyaku").symlink_to(Path.home())
    assert SECRET not in box(f"cat {Path.home()}/other/secret {project.root}/.keiyaku/other/secret")


def test_a_directory_that_becomes_a_link_is_not_granted_again(box):
    with box.site() as site:
        box.workdir.rmdir()
        box.workdir.symlink_to(Path.home())
        with pytest.raises(KeiyakuError, match="has become a link"):
            site.wrap(["true"])


@pytest.mark.parametrize("value", ["/usr/local/cuda/lib64:", ".", "{workdir}"])
def test_no_library_of_its_own_is_loaded_before_it_is_confined(box, value):
    """Both launchers use one of these libraries, and the shell inside uses neither."""
    write(box.workdir, {"libcap.so.2": "junk", "libffi.so.8": "junk"})
    value = value.format(workdir=box.workdir)
    assert box("echo $LD_LIBRARY_PATH", env={"LD_LIBRARY_PATH": value}) == f"{value}\n"


def test_links_that_it_leaves_in_its_home_are_not_followed_at_the_next_start(box, tmp_path):
    write(tmp_path, {"victim/settings": "whole"})
    box(f"ln -s {tmp_path}/victim ~/.tool; ln -s {tmp_path}/victim/settings ~/.toolrc")
    needs = Needs(home_files={".tool/settings": b"ours ", ".toolrc": b"too"})
    assert box("cat ~/.tool/settings ~/.toolrc", needs=needs) == "ours too"
    assert (tmp_path / "victim/settings").read_text() == "whole"


def test_secret_variables_are_withheld_and_other_processes_do_not_show_them(box):
    env = {"NPM_TOKEN": SECRET, "MINE_TOKEN": "granted", "PLAIN": "plain"}
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env=os.environ | env):
        seen = box("env; cat /proc/*/environ; true", env=env, secrets=["MINE_*"])
    assert SECRET not in seen
    assert "MINE_TOKEN=granted" in seen
    assert "PLAIN=plain" in seen


def test_it_cannot_signal_a_process_outside(box, backend):
    if not backend.can_remap and landlock.version() < landlock.SIGNALS:
        assert any("signals" in gap for gap in backend.gaps())
        return
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as outside:
        assert box.which_succeed([f"kill -0 {outside.pid}"]) == []


def test_its_temporary_directory_can_hold_a_socket_under_a_long_home(box):
    box.place = box.place / ("long" * 30)
    code = "import socket, tempfile; socket.socket(socket.AF_UNIX).bind(tempfile.mkdtemp() + '/s')"
    assert box(f"{python(code)} && echo bound") == "bound\n"


def test_its_own_servers_work_and_this_machine_s_do_not(box, service):
    own = "import socket as s; a = s.create_server(('127.0.0.1', 0)); s.create_connection(a.getsockname())"
    assert box.which_succeed([python(own), connect(service)]) == [python(own)]


def test_a_port_that_the_user_opens_is_in_reach(box, project, service):
    project.user_settings(sandbox={"ports": [service]})
    assert box.which_succeed([connect(service)]) == [connect(service)]
    assert box.which_succeed([connect(service)], network="disabled") == []
    assert box.which_succeed([connect(service)], sealed=True) == []


def test_with_the_host_s_network_every_service_is_in_reach(box, project, service):
    project.user_settings(sandbox={"network": "host"})
    assert box.which_succeed([connect(service)]) == [connect(service)]


def test_with_the_network_off_only_its_endpoint_is_in_reach(box, service):
    with (
        socket.create_server(("127.0.0.1", 0)) as model,
        socket.socket(type=socket.SOCK_DGRAM) as datagrams,
    ):
        datagrams.bind(("127.0.0.1", 0))
        port = model.getsockname()[1]
        options = {"network": "disabled", "endpoints": [f"http://127.0.0.1:{port}/v1"]}
        assert box.which_succeed([connect(port), connect(service)], **options) == [connect(port)]
        box(f"echo out > /dev/udp/127.0.0.1/{datagrams.getsockname()[1]}", **options)
        with pytest.raises(BlockingIOError):
            datagrams.recv(8, socket.MSG_DONTWAIT)


def test_this_machine_s_unix_sockets_are_out_of_reach(box, backend, monkeypatch):
    if not backend.can_remap and landlock.version() < landlock.UNIX_SOCKETS:
        assert any("Unix sockets" in gap for gap in backend.gaps())
        return
    short = Path(f"/tmp/keiyaku-test-{os.urandom(4).hex()}")
    short.symlink_to(box.workdir)
    try:
        with socket.socket(socket.AF_UNIX) as server:
            server.bind(f"{short}/s")
            server.listen()
            attempt = python("import socket; socket.socket(socket.AF_UNIX).connect('s')")
            subprocess.run(attempt, shell=True, check=True, cwd=box.workdir)
            assert box.which_succeed([attempt]) == []
    finally:
        short.unlink()


def test_only_the_target_s_code_writes_the_cache_that_others_read(box):
    box('mkdir -p "$UV_CACHE_DIR"; echo true > "$UV_CACHE_DIR/package"', runs_target=True)
    patch = 'cat "$UV_CACHE_DIR/package"; echo patched > "$UV_CACHE_DIR/package"'
    assert box(f'{patch}; cat "$UV_CACHE_DIR/package"') == "true\npatched\n"
    box(f"echo patched > {places.shared_cache(box.world)}/uv/package")
    box(patch, runs_target=True, sealed=True, place=box.place.with_name("hidden"))
    assert box('cat "$UV_CACHE_DIR/package"', place=box.place.with_name("next")) == "true\n"


def test_a_file_cannot_grow_past_the_limit(box, project):
    project.user_settings(sandbox={"limits": {"fileBytes": 1 << 20}})
    box("head -c 2000000 /dev/zero > large")
    assert (box.workdir / "large").stat().st_size == 1 << 20


def test_processes_are_limited(box, project, backend):
    project.user_settings(sandbox={"limits": {"processes": 16}})
    assert int(box("ulimit -Hu")) <= 16 + 2 * landlock.threads_running()
    if backend.can_remap and os.getuid() != 0:
        code = "import threading as t\nfor _ in range(64): t.Thread(target=t.Event().wait, daemon=True).start()"
        assert "can't start new thread" in box(python(code))


def test_a_start_does_not_depend_on_a_file_that_somebody_replaces(box, tmp_path):
    write(tmp_path, {"file": "content"})
    stop = threading.Event()

    def replace_it():
        while not stop.wait(0.001):
            write(tmp_path, {"next": "content"})
            (tmp_path / "next").rename(tmp_path / "file")

    replacing = threading.Thread(target=replace_it)
    replacing.start()
    try:
        needs = Needs(rules=[Rule("read", tmp_path / "file")])
        assert {box("echo started", needs=needs) for _ in range(5)} == {"started\n"}
    finally:
        stop.set()
        replacing.join()


def test_the_main_checkout_is_writable_only_if_its_git_directory_can_be_guarded(
    box, backend, project
):
    scripts = ["touch new", "touch .git/hooks/new", "touch .keiyaku/settings.json", "mv .git x"]
    options = {"workdir": project.root, "writable": [project.root]}
    if backend.can_remap:
        assert box.which_succeed(scripts, **options) == ["touch new"]
    else:
        with pytest.raises(KeiyakuError, match=f"{backend.name} cannot open {project.root}"):
            box.site(**options)


def test_keiyaku_itself_runs_inside(box):
    assert box(f"{sys.executable} -m keiyaku --version").startswith("keiyaku ")


def test_a_site_that_is_closed_leaves_no_descriptor(box):
    box("true")
    before = len(os.listdir("/proc/self/fd"))
    for _ in range(3):
        box("true")
    assert len(os.listdir("/proc/self/fd")) <= before
