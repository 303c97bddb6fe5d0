"""From users' frames to blocks that each fill one request."""

from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from kaadar.errors import FrameError
from kaadar.model.frames import Array, as_float32, as_numbers
from kaadar.wire import protocol

# One batch of the server's. Larger messages are no faster, and their answers come later.
PACKED_FRAMES = 64
PACKED_BYTES = 2**18

WIRE_NAMES = {np.dtype(name).newbyteorder("<"): name for name in protocol.ITEM_BYTES}


def for_the_wire(frames: Array) -> Array:
    """(N, ...) frames in C order, and in a type that has a name in the protocol."""
    if not frames.size:
        raise FrameError(f"a frame cannot be empty; got the shape {frames.shape[1:]}")
    if frames.dtype not in WIRE_NAMES:
        little = frames.dtype.newbyteorder("<")
        frames = frames.astype(little) if little in WIRE_NAMES else as_float32(frames)
    return np.ascontiguousarray(frames)


def _frames_a_block(frame: Array) -> int:
    return min(max(PACKED_BYTES // max(frame.nbytes, 1), 1), PACKED_FRAMES)


class Backlog:
    """Frames that wait to be packed. One side puts them in, and the other takes blocks out."""

    def __init__(self) -> None:
        self.frames: deque[Array] = deque()

    def is_full(self) -> bool:
        try:
            return len(self.frames) >= _frames_a_block(self.frames[-1])
        except IndexError:  # even if it was not empty a moment ago
            return False

    def take(self) -> Array | None:
        """As many of the oldest frames as share a shape and a type, and fit one message."""
        if not (frames := self.frames):
            return None
        block = [frames.popleft()]
        shape, dtype, most = block[0].shape, block[0].dtype, _frames_a_block(block[0])
        while (
            frames and len(block) < most and frames[0].shape == shape and frames[0].dtype == dtype
        ):
            block.append(frames.popleft())
        return np.asarray(block)


def packed(frames: Array | Sequence[ArrayLike]) -> Iterator[Array]:
    """The blocks of frames that are all at hand."""
    if isinstance(frames, np.ndarray):
        step = _frames_a_block(as_numbers(frames)[:1])
        yield from (frames[start : start + step] for start in range(0, len(frames), step))
        return
    backlog = Backlog()
    try:
        for frame in frames:
            backlog.frames.append(as_numbers(frame))
            if backlog.is_full() and (block := backlog.take()) is not None:
                yield block
    except FrameError:
        yield from _rest(backlog)  # the frames before a bad one are still decided
        raise
    yield from _rest(backlog)


def _rest(backlog: Backlog) -> Iterator[Array]:
    while (block := backlog.take()) is not None:
        yield block
