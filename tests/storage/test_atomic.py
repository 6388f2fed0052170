import pytest

from thalweg.storage import replacing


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
