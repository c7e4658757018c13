from keiyaku.system.files import remove_set_aside, set_aside


def test_what_was_set_aside_before_a_crash_goes_with_the_next_and_no_link_is_followed(tmp_path):
    (tmp_path / "kept").mkdir()
    (tmp_path / "kept/file").touch()
    work = tmp_path / "worktrees/work"
    for _ in range(2):
        (work / "deep").mkdir(parents=True)
        (work / "deep/link").symlink_to(tmp_path / "kept")
        set_aside(work)
        assert not work.exists()
    set_aside(work)
    remove_set_aside(work.parent)
    assert list(work.parent.iterdir()) == []
    assert (tmp_path / "kept/file").exists()
