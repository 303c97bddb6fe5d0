"""From a command's DATA argument to frames for learning."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from kaadar.classes.labelled import NO_CLASS, DataSet, from_chunks
from kaadar.classes.model import Model
from kaadar.cli.display import progress
from kaadar.files.datasets import labelled, read_chunks
from kaadar.files.layout import Layout
from kaadar.files.listing import DataFile, find_labelled
from kaadar.text import printable

log = logging.getLogger(__name__)


def read_data_set(data: Path, layout: Layout, label: str | None = None) -> DataSet:
    return read_files(find_labelled(data, label), layout)


def read_files(files: list[DataFile], layout: Layout) -> DataSet:
    return from_chunks(labelled(read_chunks(progress(files, "reading"), layout)), files, layout)


def read_negatives(negatives: Path | None, layout: Layout) -> DataSet | None:
    return None if negatives is None else read_data_set(negatives, for_negatives(layout), NO_CLASS)


def draw_repetitions(model: Model[Any], sheet: Path | None) -> None:
    if sheet and not model.recordings:
        log.warning("there are no recordings of motion to draw, so %s is not written", sheet)
    elif sheet:
        from kaadar.motion.pictures import draw_recordings

        draw_recordings(model.recordings, model.intake, sheet)
        click.echo(printable(f"picture of the repetitions: {sheet}"))


def for_negatives(layout: Layout) -> Layout:
    """Negatives have no labels, and may be larger than the model's frames."""
    model = layout.model and layout.model.of_any_size()
    return replace(layout, model=model, label_array=None)
