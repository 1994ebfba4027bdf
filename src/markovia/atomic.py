"""Write a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

_MOST_LINKS = 40  # that Linux follows in one path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[TextIO]:
    """A text file that takes the place of `path` once the block has ended without an error.

    A pipe, a device or a stream such as /dev/stdout cannot be replaced, and is written to instead.
    """
    if (descriptor := descriptor_of(path)) is not None:
        # Opening it by its name would erase a file that the shell has opened for appending.
        with open(descriptor, "w", encoding="utf-8", newline="", closefd=False) as file:
            yield file
        return
    if Path(path).exists() and not Path(path).is_file():
        with Path(path).open("w", encoding="utf-8", newline="") as file:
            yield file
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")
    try:
        with draft.open("x", encoding="utf-8", newline="") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        error.filename = os.fspath(path) if error.filename == str(draft) else error.filename
        raise
    finally:
        draft.unlink(missing_ok=True)


def descriptor_of(path: str | os.PathLike[str]) -> int | None:
    """The number of the open stream that a path such as /dev/stdout or /dev/fd/3 stands for."""
    link = Path(path)
    for _ in range(_MOST_LINKS):
        if link.name.isdecimal() and link.parent.resolve() == Path("/dev/fd").resolve():
            return int(link.name)
        if not link.is_symlink():
            break
        link = link.parent / link.readlink()
    return None
