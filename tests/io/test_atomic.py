import pytest

from hedgerow import InputError
from hedgerow.io.atomic import atomic_output


def test_an_interrupted_write_leaves_the_old_file_and_no_draft(tmp_path):
    (tmp_path / "out").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_output(tmp_path / "out") as stream:
        stream.write(b"half")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_links_and_permissions_survive(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.touch(0o600)
    link.symlink_to(real)
    with atomic_output(link) as stream:
        stream.write(b"new")
    assert (real.read_text(), link.is_symlink(), real.stat().st_mode & 0o777) == ("new", True, 0o600)


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(InputError, match="no folder"), atomic_output(tmp_path / "absent" / "out"):
        pass
