"""Writing a file so that readers see all of it or none of it."""

import os
import shutil
from pathlib import Path


def write_atomically(path: str | Path, content: bytes | memoryview, flush: bool = True) -> None:
    """Without `flush` the file survives the end of this process, but not yet a power cut."""
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device is not replaced
        Path(path).write_bytes(content)
        return
    path = Path(os.path.realpath(path))  # nor is a link
    partial = path.with_name(f".{os.urandom(8).hex()}.partial")
    try:
        with partial.open("xb") as file:
            file.write(content)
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
