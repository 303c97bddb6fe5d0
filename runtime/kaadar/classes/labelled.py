"""Labelled frames to learn from, in one form whether they come from files or from arrays."""

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, groupby
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kaadar.errors import DataError
from kaadar.files.axes import FEW
from kaadar.files.datasets import Chunk, by_recording
from kaadar.files.labels import label_names
from kaadar.files.layout import Layout
from kaadar.files.listing import DataFile
from kaadar.model.frames import Array, as_numbers, frame_shape
from kaadar.radar.description import FrontEnd
from kaadar.radar.maps import form_maps
from kaadar.text import dimensions

Inputs = Array | Sequence[ArrayLike]  # frames; for a model with a window, clips of any length
Labels = Array | Sequence[Any]

NO_LABEL = ""
NO_CLASS = "\ufdd0"  # the label of negatives: a noncharacter, which is in no name
FRAMES_AT_ONCE = 256
MAX_BYTES = 8 * 2**30


@dataclass(frozen=True)
class LabelledFrames:
    """Consecutive frames; for a model with a window, a whole recording."""

    name: str
    first: int
    frames: Array  # (N, channels, height, width); raw ones have been formed into maps
    labels: Sequence[str | None]
    group: Hashable | None = None  # frames of one group are never split by holding out
    is_picture: bool = False
    done: float = 1.0  # about what share of the data set has been read with these
    rate: float | None = None  # frames a second
    is_prepared: bool = False  # they are a model's rows already


DataSet = Iterable[LabelledFrames]


def check_size(size: float) -> None:
    if size > MAX_BYTES:
        raise DataError(
            f"the frames would take about {size / 2**30:.0f} GiB, and the limit is "
            f"{MAX_BYTES // 2**30}; use fewer, or a smaller --size"
        )


def from_chunks(
    chunks: Iterable[Chunk], files: list[DataFile], layout: Layout
) -> Iterator[LabelledFrames]:
    window, leading_axes = layout.window or 1, set()
    sizes = {file.path: file.path.stat().st_size + 1 if file.path.exists() else 1 for file in files}
    ends, total = dict(zip(sizes, accumulate(sizes.values()), strict=True)), sum(sizes.values())
    formed = (_formed(chunk, layout.front_end) for chunk in chunks)
    for number, parts in enumerate(by_recording(formed, lambda chunk: chunk)):
        for run in [_whole(parts)] if window > 1 else ([part] for part in parts):
            chunk, file, last = run[0], run[0].file, run[-1]
            leading_axes.add(file.assumed_rows)
            is_recording = window > 1 or (file.rows > 1 and not file.labels)
            path, unread = last.source.path, 0.0
            if not last.file.holds_clips:
                unread = max(1 - (last.first + len(last.frames)) / last.file.rows, 0)
            yield LabelledFrames(
                str(path.parent if window > 1 and chunk.is_whole_file else path),
                chunk.first,
                np.concatenate([part.frames for part in run]),
                [label for part in run for label in part.labels],
                chunk.source.session or (number if is_recording else None),
                file.is_picture,
                (ends[path] - unread * sizes[path]) / total,
                layout.rate_of(file),
            )
    length = max(leading_axes, default=0)
    if window == 1 and layout.model is None and len(leading_axes) == 1 and 1 < length <= FEW:
        raise DataError(
            f"every file's first axis has the length {length}, which could be channels or frames; "
            "say --frame-axis none for channels, or --frame-axis first for frames"
        )


def _formed(chunk: Chunk, front_end: FrontEnd | None) -> Chunk:
    if chunk.file.capture and not front_end:
        raise DataError(
            f"{chunk.source.path} holds raw frames, but the first file holds formed ones"
        )
    return replace(chunk, frames=form_maps(chunk.frames, front_end)) if front_end else chunk


def _whole(parts: Iterator[Chunk]) -> list[Chunk]:
    """A recording's chunks, unless its first shows that it is too long to hold."""
    first = next(parts)
    if not first.file.holds_clips:
        check_size(4 * first.file.rows * math.prod(first.frames.shape[1:]))
    return [first, *parts]


def from_arrays(
    frames: Inputs,
    labels: Labels | None,
    window: int,
    groups: Labels | None = None,
    front_end: FrontEnd | None = None,
) -> Iterator[LabelledFrames]:
    if isinstance(frames, str):
        raise DataError(f"frames are arrays here, and not a path such as {frames!r}")
    for name, values in (("labels", labels), ("groups", groups)):
        if values is not None and len(values) != len(frames):
            raise DataError(f"there are {len(frames)} frames or clips, but {len(values)} {name}")
    names = [NO_LABEL] * len(frames)
    if labels is not None:
        names = label_names(labels, len(frames))
        if NO_LABEL in names:
            raise DataError(f"label {names.index(NO_LABEL)} is empty")
    items = [as_numbers(item) for item in frames]
    if front_end and window > 1:
        items = [form_maps(clip, front_end) for clip in items]
    elif front_end:
        items = [form_maps(frame[None], front_end)[0] for frame in items]
    owners = [None] * len(items) if groups is None else np.asarray(groups).tolist()
    if window > 1:
        for index, (clip, owner) in enumerate(zip(items, owners, strict=True)):
            if clip.ndim < 2:
                raise DataError(f"a clip is (time, height, width); got {dimensions(clip.shape)}")
            own, group = [names[index]] * len(clip), ("clip", index) if owner is None else owner
            yield LabelledFrames(f"clip {index}", 0, _with_channels(clip), own, group)
        return
    alike = groupby(range(len(items)), lambda i: (owners[i], items[i].shape, i // FRAMES_AT_ONCE))
    for (owner, _, _), run in alike:
        first, *rest = run
        part = slice(first, first + 1 + len(rest))
        stacked = _with_channels(np.stack(items[part]))
        yield LabelledFrames("the frames", first, stacked, names[part], owner)


def negatives_from_arrays(
    frames: Inputs | None, window: int, front_end: FrontEnd | None
) -> Iterator[LabelledFrames] | None:
    if frames is None:
        return None
    return from_arrays(frames, [NO_CLASS] * len(frames), window, None, front_end)


def _with_channels(frames: Array) -> Array:
    return frames.reshape(len(frames), *frame_shape(frames.shape[1:]))
