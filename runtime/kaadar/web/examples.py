"""What the page shows as a picture, and may teach the model."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from kaadar.classes.labelled import LabelledFrames
from kaadar.model.card import Intake
from kaadar.model.frames import Array


@dataclass(frozen=True, eq=False)
class Example:
    rows: Array  # prepared frames
    stream: str
    stride: float = 1.0  # its frames for each of the model's
    motion: slice | None = None  # the rows of one repetition, with its pauses around it
    id: str = field(default_factory=lambda: os.urandom(6).hex())


def data_set(
    examples: Sequence[Example], label: str, intake: Intake, are_repetitions: bool
) -> Iterator[LabelledFrames]:
    """Each stream's examples as one recording. What lies around a repetition has no label."""
    for stream, group in groupby(examples, lambda example: example.stream):
        own, labels = list(group), list[str | None]()
        for example in own:
            count = len(example.rows)
            marked = (
                range(count)[example.motion or slice(None)] if are_repetitions else range(count)
            )
            labels += [label if number in marked else None for number in range(count)]
        rate = intake.rate and intake.rate * float(np.median([each.stride for each in own]))
        rows = np.concatenate([example.rows for example in own])
        yield LabelledFrames(stream, 0, rows, labels, rate=rate, is_prepared=True)
