"""Frames gathered for learning, each with some of its surroundings for views to draw on."""

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import msgspec
import numpy as np
import torch
from torch import Tensor

from kaadar.card import Intake, Scale
from kaadar.errors import DataError, FrameError
from kaadar.files.datasets import Block, by_recording
from kaadar.files.layout import Layout
from kaadar.frames import Array, centre_crop, implied_scale, prepare
from kaadar.text import dimensions, some
from kaadar_train import holdout

MARGIN = 1 / 8  # of the frame's size, on every side
TIME_MARGIN = 1 / 4  # of the window, before and after
MAX_BYTES = 8 * 2**30
NO_LABEL = ""


@dataclass(frozen=True)
class Take:
    """Consecutive frames; for a model with a window, a whole recording."""

    name: str
    first: int
    frames: Array  # (N, channels, height, width)
    labels: Sequence[str | None]
    group: Hashable | None = None  # frames of one group are never split by holding out
    is_picture: bool = False


Takes = Iterable[Take]


@dataclass(frozen=True)
class Examples:
    intake: Intake
    surrounds: Tensor  # (N, time, channels, height, width), with margins
    labels: Array  # (N,) names
    groups: Array  # (N,) numbers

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

    def has_recordings(self, positions: Array) -> bool:
        """Whether holding out from these examples spares whole recordings, and not blocks."""
        return self.intake.window > 1 or holdout.has_recordings(self.groups[positions])

    def inputs(self, positions: Array, later: int = 0) -> Tensor:
        """Examples as the model takes them, with a window moved `later` frames on."""
        start = self.time_margin + later
        windows = self.surrounds.numpy()[:, start : start + self.intake.window]
        return torch.from_numpy(centre_crop(windows, *self.intake.shape[1:])[positions])


def takes_from_blocks(blocks: Iterable[Block], layout: Layout) -> Iterator[Take]:
    window = layout.window or 1
    leading_axes = set()
    for number, parts in enumerate(by_recording(blocks, lambda block: block)):
        for run in [list(parts)] if window > 1 else ([part] for part in parts):
            block, file = run[0], run[0].file
            leading_axes.add(file.assumed_rows)
            is_recording = window > 1 or (file.rows > 1 and not file.labels)
            yield Take(
                str(block.source.path),
                block.first,
                np.concatenate([part.frames for part in run]),
                [label for part in run for label in part.labels],
                block.source.session or (number if is_recording else None),
                file.is_picture,
            )
    length = max(leading_axes, default=0)
    if window == 1 and layout.model is None and len(leading_axes) == 1 and 1 < length <= 4:
        raise DataError(
            f"every file's first axis has the length {length}, which could be channels or frames; "
            "say --frame-axis none for channels, or --frame-axis first for frames"
        )


def collect(
    takes: Takes, size: tuple[int, ...] | None, window: int, scale: Scale | None
) -> Examples:
    """Gather examples for a new model, working out the frames that it will take."""
    pieces: list[_Piece] = []
    shapes: dict[tuple[int, ...], list[Take]] = {}
    least = math.inf
    for take in takes:
        channels, height, width = take.frames.shape[1:]
        if size is not None:
            height, width = size[0], size[-1]
        # Until the scale is known, -inf counts as evidence for decibels.
        intake = Intake(
            shape=(channels, height, width),
            window=window,
            crop=size is not None,
            scale=scale or "db",
        )
        if take.frames.dtype.kind in "if":
            least = min(least, float(take.frames.min()))
        shapes.setdefault(intake.shape, []).append(replace(take, frames=np.empty(0), labels=()))
        _extend(pieces, take, intake)
    if not pieces:
        raise DataError("there are no labelled frames")
    shape, scale = _common_shape(shapes), scale or implied_scale(least)
    return _assemble(pieces, msgspec.structs.replace(intake, shape=shape, scale=scale))


def collect_for(takes: Takes, intake: Intake) -> Examples:
    """Gather examples for a model that exists."""
    pieces: list[_Piece] = []
    for take in takes:
        _extend(pieces, take, intake)
    if not pieces:
        raise DataError("there are no labelled frames")
    return _assemble(pieces, intake)


@dataclass(frozen=True)
class _Piece:
    surrounds: Array
    labels: list[str]
    group: Hashable | None
    bytes_so_far: int


def _extend(pieces: list[_Piece], take: Take, intake: Intake) -> None:
    try:
        frames, spoiled = prepare(take.frames, intake, math.ceil(MARGIN * max(intake.shape[1:])))
    except FrameError as error:
        raise DataError(f"{take.name}: {error}") from error
    if spoiled:
        raise DataError(f"{take.name}: frame {take.first + spoiled[0]} holds NaN or infinity")
    if take.frames.dtype == np.uint8:
        frames = frames.astype(np.uint8)
    cuts, labels = _cut(take, intake.window)
    if labels:
        so_far = (pieces[-1].bytes_so_far if pieces else 0) + cuts.size * frames[0].nbytes
        if so_far > MAX_BYTES:
            raise DataError(
                f"the frames pass {MAX_BYTES // 2**30} GiB; use fewer, or a smaller --size"
            )
        pieces.append(_Piece(frames[cuts], labels, take.group, so_far))


def _cut(take: Take, window: int) -> tuple[Array, list[str]]:
    """Each example's frame numbers, (examples, time), and its label."""
    if window == 1:
        kept = [index for index, label in enumerate(take.labels) if label is not None]
        return np.array(kept, int)[:, None], [take.labels[index] or "" for index in kept]
    if len(take.labels) < window:
        raise DataError(
            f"{take.name} has {len(take.labels)} frames, fewer than the window's {window}"
        )
    margin = math.ceil(TIME_MARGIN * window)
    length, start = window + 2 * margin, 0
    starts: list[float] = []
    labels: list[str] = []
    for label, run in groupby(take.labels):
        count = len(list(run))
        if label is not None:
            offsets = _offsets(count - length, margin)
            starts += [start + offset for offset in offsets]
            labels += [label] * len(offsets)
        start += count
    cuts = np.floor(starts).astype(int)[:, None] + np.arange(length)
    return cuts.clip(0, len(take.labels) - 1), labels


def _offsets(spare: int, margin: int) -> list[float]:
    """A short run gets one example around its middle; a long one, enough to reach every window."""
    if spare <= margin:
        return [spare / 2]
    return np.linspace(0, spare, 1 + math.ceil(spare / (2 * margin))).tolist()


def _common_shape(shapes: dict[tuple[int, ...], list[Take]]) -> tuple[int, ...]:
    colour = max(shapes)
    greys = shapes.get((1, *colour[1:]), [])
    if colour[0] == 3 and len(shapes) == 2 and greys and all(take.is_picture for take in greys):
        return colour  # a few of the colour pictures happen to be grey
    if len(shapes) > 1:
        listing = some(
            (
                f"{dimensions(shape)} in {len(takes)} (as {takes[0].name})"
                for shape, takes in shapes.items()
            ),
            most=12,
        )
        same_channels = len({shape[0] for shape in shapes}) == 1
        side = min(min(shape[1:]) for shape in shapes)
        remedy = f"give --size, at most {side}, to crop" if same_channels else "channels must agree"
        raise DataError(f"the frames' sizes differ: {listing}; {remedy}")
    return colour


def _assemble(pieces: list[_Piece], intake: Intake) -> Examples:
    labels = np.array([label for piece in pieces for label in piece.labels])
    height, width = np.max([piece.surrounds.shape[-2:] for piece in pieces], axis=0)
    dtype = np.result_type(*{piece.surrounds.dtype for piece in pieces})
    time = pieces[0].surrounds.shape[1]
    surrounds = np.empty((len(labels), time, intake.shape[0], height, width), dtype)
    groups, numbers, stop = np.arange(len(labels)), dict[Hashable, int](), len(labels)
    while pieces:  # each is let go once copied, so that the data is never held twice
        piece = pieces.pop()
        start = stop - len(piece.labels)
        rows, columns = (np.array([height, width]) - piece.surrounds.shape[-2:]) // 2
        margins = [(0, 0)] * 3 + [(rows, rows), (columns, columns)]
        padded = np.pad(piece.surrounds, margins, "reflect") if rows or columns else piece.surrounds
        surrounds[start:stop] = padded
        if piece.group is not None:
            groups[start:stop] = numbers.setdefault(piece.group, start)
        stop = start
    return Examples(intake, torch.from_numpy(surrounds), labels, groups)
