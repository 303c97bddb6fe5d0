"""Writing a file so that readers see all of it or none of it."""

import os
from pathlib import Path


def write_atomically(path: str | Path, content: bytes | memoryview, flush: bool = True) -> None:
    """Without `flush` the file survives the end of this process, but not yet a power cut."""
    path = Path(path)
    partial = path.with_name(f".{os.urandom(8).hex()}.partial")
    try:
        with partial.open("xb") as file:
            file.write(content)
            if flush:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)
