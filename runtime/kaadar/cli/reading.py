"""From a command's DATA argument to frames for learning."""

from dataclasses import replace
from pathlib import Path

import msgspec

from kaadar.classes.labelled import NO_CLASS, DataSet, from_chunks
from kaadar.cli.display import progress
from kaadar.files.datasets import labelled, read_chunks
from kaadar.files.layout import Layout
from kaadar.files.listing import DataFile, find_labelled


def read_data_set(data: Path, layout: Layout, label: str | None = None) -> DataSet:
    return read_files(find_labelled(data, label), layout)


def read_files(files: list[DataFile], layout: Layout) -> DataSet:
    return from_chunks(labelled(read_chunks(progress(files, "reading"), layout)), files, layout)


def read_negatives(negatives: Path | None, layout: Layout) -> DataSet | None:
    return None if negatives is None else read_data_set(negatives, for_negatives(layout), NO_CLASS)


def for_negatives(layout: Layout) -> Layout:
    """Negatives have no labels, and may be larger than the model's frames."""
    model = layout.model and msgspec.structs.replace(layout.model, crop=True)
    return replace(layout, model=model, label_array=None)
