import os

from keiyaku.sandbox import private


def test_two_sandboxes_can_make_the_same_directory_of_a_shared_cache(tmp_path, monkeypatch):
    def another_comes_between(parent, name):
        os.mkdir(name, dir_fd=parent)
        return False

    monkeypatch.setattr(private, "_is_directory", another_comes_between)
    with private.opened(tmp_path, ["gradle", "caches"]) as directory:
        assert os.path.samestat(os.fstat(directory), (tmp_path / "gradle/caches").stat())
