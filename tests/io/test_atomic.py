import os
import stat

import pytest

from harmonium._io.atomic import check_writable, replacing

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions, links and pipes")


def write(path, text):
    with replacing(path) as temporary:
        # As safetensors does: another file, with a private mode, takes the temporary's place.
        temporary.unlink()
        temporary.touch(mode=0o600)
        temporary.write_text(text)


@pytest.mark.parametrize("failure", [RuntimeError, KeyboardInterrupt])
def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path, failure):
    path = tmp_path / "model"
    path.write_text("old")

    def fail_halfway():
        with replacing(path) as temporary:
            temporary.write_text("ne")
            raise failure

    with pytest.raises(failure):
        fail_halfway()
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


@posix
def test_a_new_file_has_ordinary_permissions_and_an_old_one_keeps_its_own(tmp_path):
    ordinary, path = tmp_path / "ordinary", tmp_path / "model"
    ordinary.touch()
    write(path, "first")
    assert path.stat().st_mode == ordinary.stat().st_mode
    path.chmod(0o640)
    write(path, "second")
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    assert path.read_text() == "second"


@posix
def test_a_link_is_followed(tmp_path):
    link, real = tmp_path / "latest", tmp_path / "run-1"
    link.symlink_to(real)
    write(link, "new")
    assert link.is_symlink()
    assert real.read_text() == "new"


def test_the_longest_name_can_be_written(tmp_path):
    path = tmp_path / ("m" * 255)
    write(path, "new")
    assert path.read_text() == "new"


def test_the_check_leaves_nothing_behind(tmp_path):
    check_writable(tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_the_check_names_the_cause(tmp_path):
    with pytest.raises(IsADirectoryError, match="is a folder"):
        check_writable(tmp_path)
    with pytest.raises(FileNotFoundError, match=r"no folder .*absent"):
        check_writable(tmp_path / "absent" / "model")


@posix
def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match="device or a pipe"):
        write(tmp_path / "pipe", "new")
    assert (tmp_path / "pipe").is_fifo()
