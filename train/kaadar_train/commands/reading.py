"""From a command's DATA argument to frames for learning."""

from collections.abc import Iterator
from pathlib import Path

from kaadar.cli.display import progress
from kaadar.files.datasets import labelled, read_blocks
from kaadar.files.layout import Layout
from kaadar.files.sources import find_labelled
from kaadar_train.examples import Take, takes_from_blocks


def read_takes(data: Path, layout: Layout, label: str | None = None) -> Iterator[Take]:
    sources = progress(find_labelled(data, label), "reading")
    return takes_from_blocks(labelled(read_blocks(sources, layout)), layout)
