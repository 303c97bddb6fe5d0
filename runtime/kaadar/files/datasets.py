"""Reading sources as chunks of labelled frames, in bounded memory."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import TypeVar

import numpy as np

from kaadar.errors import DataError
from kaadar.files.layout import CHUNK_BYTES, FrameFile, Layout, open_frames
from kaadar.files.listing import DataFile, class_name
from kaadar.model.frames import Array

MOST_GATHERED = 256

Item = TypeVar("Item")


@dataclass(frozen=True)
class Chunk:
    """Consecutive frames of one recording, which is a file or a clip within one."""

    source: DataFile
    file: FrameFile
    first: int  # where in the recording it begins
    frames: Array  # (N, channels, height, width), in the file's own type
    labels: list[str | None]


def read_chunks(
    sources: Iterable[DataFile],
    layout: Layout,
    on_error: Callable[[DataError], None] | None = None,
) -> Iterator[Chunk]:
    """Read every source. Without `on_error`, the first bad file ends it."""
    for source in sources:
        try:
            yield from _chunks(source, layout)
        except DataError as error:
            if on_error is None:
                raise
            on_error(error)


def _chunks(source: DataFile, layout: Layout) -> Iterator[Chunk]:
    with open_frames(source.path, layout) as file:
        length = file.row_shape[0] if file.holds_clips else file.rows
        for span in source.spans:
            if max(span.start + 1, span.stop or 0) > length:
                raise DataError(
                    f"it has {length} frames, so the list's {span.label!r} ends past it"
                )
        for first, rows in file.chunks():
            own = file.labels[first : first + len(rows)] if file.labels else None
            if file.holds_clips:
                for index, clip in enumerate(rows):
                    labels = _labels(source, 0, len(clip), own and [own[index]] * len(clip))
                    yield Chunk(source, file, 0, clip, labels)
            else:
                yield Chunk(source, file, first, rows, _labels(source, first, len(rows), own))


def _labels(source: DataFile, first: int, count: int, own: list[str] | None) -> list[str | None]:
    """A folder's or a list's labels come before the file's own, and a later span before all."""
    if own and not source.spans:
        names = {label: class_name(label) for label in set(own)}
        return [names[label] for label in own]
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
                "an .npz with `frames` and `labels`, or a CSV list with `path` and `label`"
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
