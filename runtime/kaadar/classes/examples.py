"""Frames gathered for learning, each with some of its surroundings for shifts and views."""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import msgspec
import numpy as np

from kaadar.classes.labelled import MAX_BYTES, NO_CLASS, LabelledFrames, check_size
from kaadar.errors import DataError, FrameError
from kaadar.files.axes import FEW
from kaadar.model.card import Intake
from kaadar.model.frames import Array, centre_crop, cut_up_scenes, fill_missing, prepare
from kaadar.motion.recordings import Recording
from kaadar.scenes.scanning import bright_spots
from kaadar.text import some

MARGIN = 1 / 8  # of the frame's size, on every side: enough for a shift and a stretch together
TIME_MARGIN = 1 / 4  # of the window, before and after: what a clip half as long again has
VALUES_AT_ONCE = 2**19  # of inputs, which keeps a device's memory small and its cache warm


@dataclass(frozen=True)
class Examples:
    intake: Intake
    surrounds: Array  # (N, time, channels, height, width), with margins
    labels: Array  # (N,) names
    groups: Array  # (N,) numbers
    gestures: frozenset[str] = frozenset()  # the labels whose examples are repetitions
    recordings: Sequence[Recording] = ()  # that those were found in

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def time_margin(self) -> int:
        return (self.surrounds.shape[1] - self.intake.window) // 2

    def by_class(self) -> dict[str, Array]:
        """The positions of each class's examples."""
        order = np.argsort(self.labels, kind="stable")
        names, starts = np.unique(self.labels[order], return_index=True)
        return dict(zip(names.tolist(), np.split(order, starts[1:]), strict=True))

    def batches(self, positions: Array) -> Iterator[Array]:
        """The positions, a few at a time."""
        step = max(VALUES_AT_ONCE // self.surrounds[0].size, 1)
        return (positions[start : start + step] for start in range(0, len(positions), step))

    def inputs(self, positions: Array, later: int = 0) -> Array:
        """Examples as the model takes them, with a window moved `later` frames on."""
        start = self.time_margin + later
        windows = self.surrounds[:, start : start + self.intake.window]
        return centre_crop(windows, *self.intake.row_shape[1:])[positions]


def counted(by_class: dict[str, Array]) -> str:
    return some((f"{name} ({len(own)})" for name, own in by_class.items()), most=100)


def evenly(positions: Array, most: int) -> Array:
    """At most `most` of the positions, spread over all of them."""
    return positions[np.linspace(0, len(positions) - 1, min(most, len(positions))).astype(int)]


def frames_of(labelled: LabelledFrames, intake: Intake, margin: int = 0) -> Array:
    """The frames as `prepare` makes them, all of which must be sound."""
    if labelled.is_prepared:
        return labelled.frames
    intake = msgspec.structs.replace(intake, front_end=None)  # the maps are formed already
    try:
        frames, spoiled = prepare(fill_missing(labelled.frames), intake, margin)
    except FrameError as error:
        raise DataError(f"{labelled.name}: {error}") from error
    if spoiled:
        cause = "holds infinity, or nothing but NaN"
        raise DataError(f"{labelled.name}: frame {labelled.first + spoiled[0]} {cause}")
    return frames


class Collector:
    """Cuts examples out of frames as they are read, so that only the examples stay in memory."""

    def __init__(self) -> None:
        self._cuts: list[tuple[Array, list[str], Hashable | None]] = []
        self._bytes = 0

    def add(self, labelled: LabelledFrames, intake: Intake) -> None:
        if labelled.labels[:1] == [NO_CLASS]:
            labelled, intake = _as_negatives(labelled, intake)
        frames = frames_of(labelled, intake, math.ceil(MARGIN * max(intake.shape[1:])))
        if labelled.frames.dtype == np.uint8:
            frames = frames.astype(np.uint8)
        numbers, labels = _cut(labelled, intake.window)
        self._bytes += numbers.size * frames[0].nbytes
        # Once a fair part has been read, it shows how much the whole will come to.
        check_size(self._bytes / (labelled.done if self._bytes > MAX_BYTES / 32 else 1))
        if labels:
            self._cuts.append((frames[numbers], labels, labelled.group))

    def check_any(self) -> None:
        if not self._cuts:
            raise DataError("there are no labelled frames")

    def finish(self, intake: Intake) -> Examples:
        self.check_any()
        cuts = self._cuts
        labels = np.array([label for _, own, _ in cuts for label in own])
        size = np.max([values.shape[-2:] for values, _, _ in cuts], axis=0)
        dtype = np.result_type(*{values.dtype for values, _, _ in cuts})
        surrounds = np.empty((len(labels), cuts[0][0].shape[1], intake.shape[0], *size), dtype)
        groups, numbers, stop = np.arange(len(labels)), dict[Hashable, int](), len(labels)
        while cuts:  # each is let go once copied, so that the data is never held twice
            values, _, group = cuts.pop()
            start = stop - len(values)
            rows, columns = (size - values.shape[-2:]) // 2
            margins = [(0, 0)] * 3 + [(rows, rows), (columns, columns)]
            surrounds[start:stop] = (
                np.pad(values, margins, "reflect") if rows or columns else values
            )
            if group is not None:
                groups[start:stop] = numbers.setdefault(group, start)
            stop = start
        return Examples(intake, surrounds, labels, groups)


def _as_negatives(labelled: LabelledFrames, intake: Intake) -> tuple[LabelledFrames, Intake]:
    """Negatives may be larger than the model's frames. A scene gives its tiles and its spots."""
    tiles = cut_up_scenes(labelled.frames, intake)
    if tiles is not labelled.frames:
        tiles = np.concatenate([tiles, *(bright_spots(each, intake) for each in labelled.frames)])
        scene = labelled.name, labelled.first
        labelled = replace(labelled, frames=tiles, labels=[NO_CLASS] * len(tiles), group=scene)
    return labelled, intake.of_any_size()


def _cut(labelled: LabelledFrames, window: int) -> tuple[Array, list[str]]:
    """Each example's frame numbers, (examples, time), and its label."""
    if window == 1:
        kept = {index: label for index, label in enumerate(labelled.labels) if label is not None}
        return np.array(list(kept), int)[:, None], list(kept.values())
    frames = len(labelled.labels)
    if frames < window:
        hint = (
            "; if they are the channels of one frame, say --axes CHW" if 1 < frames <= FEW else ""
        )
        raise DataError(
            f"{labelled.name} has {frames} frames, fewer than the window's {window}{hint}"
        )
    margin = math.ceil(TIME_MARGIN * window)
    length, start = window + 2 * margin, 0
    starts: list[float] = []
    labels: list[str] = []
    for label, run in groupby(labelled.labels):
        count = len(list(run))
        if label is not None:
            offsets = _offsets(count - length, margin)
            starts += [start + offset for offset in offsets]
            labels += [label] * len(offsets)
        start += count
    numbers = np.floor(starts).astype(int)[:, None] + np.arange(length)
    return numbers.clip(0, frames - 1), labels


def _offsets(spare: int, margin: int) -> list[float]:
    """A short run gets one example around its middle; a long one, enough to reach every window."""
    if spare <= margin:
        return [spare / 2]
    return np.linspace(0, spare, 1 + math.ceil(spare / (2 * margin))).tolist()
