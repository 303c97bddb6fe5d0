"""Checking an output before the work: that it can be written, and that it destroys no input."""

import os
import tempfile
from pathlib import Path

import click


def new_file(text: str) -> Path:
    """Checked now, so that a long job does not fail at its very end."""
    path, target = Path(text), Path(os.path.realpath(text))
    if path.is_dir():
        raise click.BadParameter(f"{text!r} is a folder")
    if path.exists() and not os.access(path, os.W_OK):
        raise click.BadParameter(f"{text!r} is not writable")
    if path.exists() and not path.is_file():  # a pipe or a device, which is written into
        return path
    if not target.parent.is_dir():
        raise click.BadParameter(f"the folder {str(target.parent)!r} does not exist")
    try:
        tempfile.TemporaryFile(dir=target.parent).close()
    except OSError as error:
        cause = f"cannot write in {str(target.parent)!r}: {error.strerror}"
        raise click.BadParameter(cause) from error
    return path


def spare_inputs(output: Path | None, *inputs: Path | None) -> None:
    """Refuse an output that is one of the inputs, or one of the files that they stand for."""
    if output is None or not output.is_file():
        return
    from kaadar.files.formats import opener_for
    from kaadar.files.listing import every_file

    paths = [path for path in inputs if path is not None]
    if opener_for(output) or opener_for(output.resolve()):
        paths += [file for path in paths for file in every_file(path)]
    if clash := next((path for path in paths if path.exists() and output.samefile(path)), None):
        raise click.UsageError(f"the output would overwrite the input {str(clash)!r}")
