"""The text that git leaves in place of a large file that it has not fetched."""

from contextlib import suppress
from pathlib import Path


def lfs_cause(path: str | Path) -> str | None:
    """Why a file could not be read, if this is why."""
    with suppress(OSError), open(path, "rb") as file:
        if file.read(24) == b"version https://git-lfs.":
            return "it is a Git LFS pointer and not the file itself; run `git lfs pull`"
    return None
