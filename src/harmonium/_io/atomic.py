"""Writing a file so that its readers see all of the old content or all of the new."""

import errno
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def check_writable(path: str | os.PathLike[str]) -> None:
    """Raise the ``OSError`` that `replacing` would, so that it comes before any long work."""
    _create_sibling(path)[1].unlink()


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path, which becomes ``path`` if the block ends without an exception.

    The file keeps the permissions of the one it replaces, and a symbolic link is followed.
    """
    target, temporary = _create_sibling(path)
    try:
        # Read now, because a writer may put a file with a mode of its own in this one's place.
        mode = stat.S_IMODE((target if target.exists() else temporary).stat().st_mode)
        yield temporary
        with temporary.open("r+b") as file:
            os.fsync(file.fileno())
        temporary.chmod(mode)
        temporary.replace(target)
    except OSError as error:
        cannot = f"Cannot write {os.fspath(path)}"
        if str(error).startswith(cannot) or str(error.filename) not in ("None", str(temporary)):
            raise
        reason = os.strerror(error.errno).lower() if error.errno else f"it was cut short ({error})"
        raise type(error)(f"{cannot}: {reason}.") from error
    finally:
        temporary.unlink(missing_ok=True)


def _create_sibling(path: str | os.PathLike[str]) -> tuple[Path, Path]:
    """Return the file that ``path`` stands for, and a new empty file in the same folder."""
    cannot = f"Cannot write {os.fspath(path)}"
    target = Path(os.path.realpath(path))
    if target.is_dir():
        raise IsADirectoryError(f"{cannot}: it is a folder. Give the name of a file.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"{cannot}: there is no folder {target.parent}. Create it first.")
    if target.exists() and not target.is_file():
        raise OSError(f"{cannot}: it is a device or a pipe. Give the name of an ordinary file.")
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(f"{cannot}: it is read-only. Choose another name.")
    # The name is cut so that it fits wherever the target's does.
    temporary = target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.tmp")
    try:
        temporary.touch(exist_ok=False)
    except OSError as error:
        reason = os.strerror(error.errno or errno.EIO).lower()
        raise type(error)(
            f"{cannot}: {reason} in {target.parent}. Choose another folder."
        ) from error
    return target, temporary
