"""What `enroll` and `calibrate` share: each writes the kind of file that it read, if unharmed."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from kaadar.classes.model import Model
from kaadar.model.card import is_checkpoint
from kaadar.text import printable

log = logging.getLogger("kaadar.export")

Writer = Callable[[Model[Any], Path], object]


def open_to_change(model: Path, output: Path) -> tuple[Model[Any], Writer]:
    """The model, and the function that will write the changed one."""
    own, other = (".kaa", ".onnx") if is_checkpoint(model) else (".onnx", ".kaa")
    if output.suffix.lower() == other and model.suffix.lower() != other:
        remedy = "; `kaadar export` turns that into ONNX" if own == ".kaa" else ""
        raise click.UsageError(f"the output is of MODEL's kind, so name it {own}{remedy}")
    if own == ".kaa":
        from kaadar_train.checkpoint.file import load, save

        return load(model), save
    from kaadar_export.api import export
    from kaadar_export.model_file import load_model

    return load_model(model), export


def conclude(new: Model[Any], write: Writer, output: Path, force: bool) -> None:
    assert new.account is not None
    click.echo(f"\n{new.account}\n")
    if not force:
        new.refuse_harm("Nothing was written; --force writes it all the same")
    for warning in [
        *(f"forced, although {harm}" for harm in new.account.harms),
        *new.account.warnings,
    ]:
        log.warning("%s", warning)
    write(new, output)
    click.echo(printable(f"wrote {output}"))
