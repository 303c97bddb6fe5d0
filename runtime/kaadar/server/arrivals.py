"""What a source hands to the engine: frames, their loss, a question, or a rejected message."""

import math
from collections.abc import Hashable
from functools import lru_cache
from typing import final

import msgspec

from kaadar.errors import RefusedError
from kaadar.stream.decisions import Place
from kaadar.text import dimensions
from kaadar.wire.protocol import ITEM_BYTES, MAX_NAME

Peer = tuple[bytes, ...]  # where something came from; only its source gives this a meaning


class FrameFormat(msgspec.Struct, frozen=True, gc=False):
    dtype: str
    shape: tuple[int, ...]
    size: int  # of one frame, in bytes


@lru_cache(maxsize=256)
def frame_format(dtype: str, shape: tuple[int, ...]) -> FrameFormat:
    if dtype not in ITEM_BYTES:
        raise RefusedError("dtype", f"dtype {dtype[:40]!r} is none of {', '.join(ITEM_BYTES)}")
    if not shape or 0 in shape:
        raise RefusedError("shape", f"a frame has axes, none empty; got {dimensions(shape)}")
    return FrameFormat(dtype, shape, ITEM_BYTES[dtype] * math.prod(shape))


@final
class FrameBlock(msgspec.Struct, gc=False):
    """`count` whole frames of one stream, numbered from `seq`, as little-endian values."""

    peer: Peer
    sender: Hashable  # a stream belongs to one sender at a time
    stream: str
    seq: int
    count: int
    format: FrameFormat
    data: bytes
    time: float | None = None  # of capture, by the sender's clock
    reply: bool = False
    merge: bool = False  # its answer may share a message with the one before
    errors: bool = False  # its decisions list every class's error
    serial: int | None = None  # see `Request`
    answered: int = 0
    place: Place | None = None
    quiet: bool = False

    def rejected(self, error: RefusedError) -> "Rejection":
        return Rejection(
            self.peer, error, self.count, self.stream,
            self.seq, self.sender, self.serial, self.answered,
        )  # fmt: skip


@final
class Loss(msgspec.Struct, gc=False):
    """Frames that a source knows will never come."""

    peer: Peer
    sender: Hashable
    stream: str
    seq: int
    count: int
    serial: None = None


@final
class Question(msgspec.Struct, gc=False):
    peer: Peer
    op: str


@final
class Rejection(msgspec.Struct):
    """A message that gives no frames to decide on, with as much as is known of it."""

    peer: Peer
    error: RefusedError
    frames: int = 1  # how many to count as refused
    stream: str | None = None
    seq: int | None = None
    sender: Hashable = None
    serial: int | None = None
    answered: int = 0

    def __post_init__(self) -> None:
        """Keep nothing large: neither a traceback, which holds the frames, nor an overlong name."""
        self.error = RefusedError(self.error.code, self.error.message)
        self.stream = self.stream and self.stream[: MAX_NAME + 1]


Arrival = FrameBlock | Loss | Question | Rejection
