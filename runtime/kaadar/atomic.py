"""Writing a file so that readers see all of it or none of it."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


def write_atomically(path: str | Path, content: bytes | memoryview, flush: bool = True) -> None:
    with replacing(path, flush) as file:
        file.write(content)


@contextmanager
def replacing(path: str | Path, flush: bool = True) -> Iterator[BinaryIO]:
    """Without `flush` the file survives the end of this process, but not yet a power cut."""
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device is not replaced
        with open(path, "wb") as file:
            yield file
        return
    path = Path(os.path.realpath(path))  # nor is a link
    partial = path.with_name(f".{os.urandom(8).hex()}.partial")
    try:
        with partial.open("xb") as file:
            yield file
            if flush:
                file.flush()
                os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, partial)
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)
