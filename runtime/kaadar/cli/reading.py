"""From a command's DATA argument to frames for learning."""

from pathlib import Path

from kaadar.classes.labelled import DataSet, from_chunks
from kaadar.cli.display import progress
from kaadar.files.datasets import labelled, read_chunks
from kaadar.files.layout import Layout
from kaadar.files.listing import find_labelled


def read_data_set(data: Path, layout: Layout, label: str | None = None) -> DataSet:
    files = find_labelled(data, label)
    return from_chunks(labelled(read_chunks(progress(files, "reading"), layout)), files, layout)
