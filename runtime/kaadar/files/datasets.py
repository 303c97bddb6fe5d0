"""Reading sources as chunks of labelled frames, in bounded memory."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import TypeVar

import numpy as np

from kaadar.errors import DataError
from kaadar.files.layout import CHUNK_BYTES, FrameFile, Layout, open_frames
from kaadar.files.listing import DataFile
from kaadar.model.frames import Array
from kaadar.motion.profiles import stride_for

log = logging.getLogger(__name__)

MOST_GATHERED = 256

Item = TypeVar("Item")


@dataclass(frozen=True)
class Chunk:
    """Consecutive frames of one recording, which is a file, a clip within one, or a folder."""

    source: DataFile
    file: FrameFile
    first: int  # where in the recording it begins
    frames: Array  # (N, channels, height, width), in the file's own type
    labels: list[str | None]
    is_whole_file: bool = False  # and so, with a window, one frame of the clip that its folder is


def read_chunks(
    sources: Iterable[DataFile],
    layout: Layout,
    on_error: Callable[[DataError], None] | None = None,
) -> Iterator[Chunk]:
    """Read every source. Without `on_error`, the first bad file ends it."""
    clip: tuple[Path, int] | None = None  # a folder of single frames, and how many it has given
    for source in sources:
        try:
            for chunk in _chunks(source, layout):
                if (layout.window or 1) > 1 and chunk.is_whole_file:
                    first = clip[1] if clip and clip[0] == source.path.parent else 0
                    chunk, clip = replace(chunk, first=first), (source.path.parent, first + 1)
                else:
                    clip = None
                yield chunk
        except DataError as error:
            if on_error is None:
                raise
            on_error(error)


def _chunks(source: DataFile, layout: Layout) -> Iterator[Chunk]:
    with open_frames(source.path, layout) as parts:
        # Cells of one frame each are numbered on, as the rows of one array would be.
        are_frames = all(part.rows == 1 and not part.holds_clips for part in parts)
        for number, file in enumerate(parts):
            length = file.row_shape[0] if file.holds_clips else file.rows
            _check_spans(source, len(parts) if are_frames else length)
            own = _own_labels(source, file, layout)
            for finding in file.capture.amiss if file.capture else ():
                log.warning("%s: %s", source.path, finding)
            if stride_for(file.stated_rate, layout.rate) != 1:
                rates = file.stated_rate, layout.rate
                log.warning(
                    "%s states %.3g frames a second, but --rate says %g", source.path, *rates
                )
            for first, rows in file.chunks():
                labels = own and own[first : first + len(rows)]
                if file.holds_clips:
                    for index, clip in enumerate(rows):
                        all_one = labels and [labels[index]] * len(clip)
                        yield Chunk(source, file, 0, clip, all_one or _labels(source, 0, len(clip)))
                else:
                    first += number * are_frames
                    labels = labels or _labels(source, first, len(rows))
                    yield Chunk(source, file, first, rows, labels, are_frames and len(parts) == 1)


def _check_spans(source: DataFile, length: int) -> None:
    for span in source.spans:
        if max(span.start + 1, span.stop or 0) > length:
            raise DataError(f"it has {length} frames, so the list's {span.label!r} ends past it")


def _own_labels(source: DataFile, file: FrameFile, layout: Layout) -> list[str | None] | None:
    """A folder's or a list's label comes before the file's own, unless those only mark frames."""
    if not (file.labels and source.spans):
        return [*file.labels] if file.labels else None
    is_recording = (layout.window or 1) > 1 and not file.holds_clips
    if is_recording and set(file.labels) == {"0", "1"} and source.spans[-1].is_whole:
        return [source.spans[-1].label if mark == "1" else None for mark in file.labels]
    return None


def _labels(source: DataFile, first: int, count: int) -> list[str | None]:
    """Of spans that overlap, the later one counts."""
    labels: list[str | None] = [None] * count
    for span in source.spans:
        start, stop = max(span.start - first, 0), min((span.stop or first + count) - first, count)
        if start < stop:
            labels[start:stop] = [span.label] * (stop - start)
    return labels


def labelled(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """Pass chunks on, insisting that their files have labels."""
    for chunk in chunks:
        if not (chunk.source.spans or chunk.file.labels):
            raise DataError(
                f"{chunk.source.path} has no labels. Give a folder with a subfolder per class, "
                "a file with an array of labels (see --label-array), or a list with the columns "
                "path and label. For one class, enroll and calibrate take --label NAME"
                + (chunk.file.contents and f". It holds {chunk.file.contents}")
            )
        yield chunk


def by_recording(items: Iterable[Item], chunk: Callable[[Item], Chunk]) -> Iterator[Iterator[Item]]:
    """Group chunks, or things that hold one, by the recording that they come from."""
    count = 0

    def number(item: Item) -> int:
        nonlocal count
        count += chunk(item).first == 0
        return count

    return (recording for _, recording in groupby(items, number))


def gather(chunks: Iterable[Chunk]) -> Iterator[tuple[list[Chunk], Array]]:
    """Join small chunks of one shape and type, since a batch is far cheaper than lone frames."""
    for _, alike in groupby(chunks, lambda chunk: (chunk.frames.shape[1:], chunk.frames.dtype)):
        held: list[Chunk] = []
        size = 0
        for chunk in alike:
            held.append(chunk)
            size += chunk.frames.nbytes
            if size >= CHUNK_BYTES // 2 or len(held) == MOST_GATHERED:
                yield _joined(held)
                held, size = [], 0
        if held:
            yield _joined(held)


def _joined(chunks: list[Chunk]) -> tuple[list[Chunk], Array]:
    frames = [chunk.frames for chunk in chunks]
    return chunks, frames[0] if len(frames) == 1 else np.concatenate(frames)
