import pytest

from thalweg.storage import all_or_none, replacing


def write(path, interrupt=False):
    with replacing(path) as file:
        file.write(b"new")
        if interrupt:
            raise KeyboardInterrupt


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "m").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path / "m", interrupt=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_new_file_gets_the_usual_permissions(tmp_path):
    write(tmp_path / "m")
    (tmp_path / "plain").touch()
    assert (tmp_path / "m").stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_permissions_and_links_are_kept(tmp_path):
    (tmp_path / "m").touch(mode=0o600)
    (tmp_path / "link").symlink_to("m")
    write(tmp_path / "link")
    assert (tmp_path / "link").is_symlink()
    assert ((tmp_path / "m").read_text(), (tmp_path / "m").stat().st_mode & 0o777) == ("new", 0o600)


def test_an_error_names_the_users_path(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"model\.thalweg"):
        write(tmp_path / "nowhere" / "model.thalweg")


@pytest.mark.parametrize("existed", [True, False])
def test_a_file_is_put_back_if_a_later_one_cannot_take_its_place(tmp_path, existed):
    def write_both():
        with all_or_none():
            write(tmp_path / "first")
            write(tmp_path / "second")
            (tmp_path / "second").mkdir()

    if existed:
        (tmp_path / "first").write_text("old")
    with pytest.raises(IsADirectoryError, match="second"):
        write_both()
    assert [path.read_text() for path in tmp_path.iterdir() if path.is_file()] == ["old"] * existed
