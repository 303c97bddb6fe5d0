"""From a request on the wire to an arrival, with no I/O."""

import math
from dataclasses import dataclass

from kaadar.errors import RefusedError
from kaadar.server.arrivals import (
    Arrival,
    FrameBlock,
    FrameFormat,
    Peer,
    Question,
    Rejection,
    frame_format,
)
from kaadar.wire.protocol import (
    MAX_FRAMES,
    MAX_NAME,
    NIL,
    Payload,
    Request,
    decode_request,
    salvage,
)

_REQUIRED = ("stream", "seq", "dtype", "shape", "data")
_NO_SENDER = bytes(NIL)
_MAX_SENDER = MAX_NAME + 2  # with msgpack's header


@dataclass(frozen=True)
class SeveralParts:
    """Stands in for the payload of a message that has more parts than one."""

    count: int
    size: int

    def __len__(self) -> int:
        return self.size


def read_request(peer: Peer, payload: Payload) -> Arrival:
    if type(payload) is SeveralParts:
        cause = f"a request is one part, not {payload.count}"
        return Rejection(peer, RefusedError("malformed", cause))
    try:
        request = decode_request(payload)
    except RefusedError as error:
        return refuse_unread(peer, payload, error)
    if request.op is not None:
        return Question(peer, request.op)
    stream, seq, data = request.stream, request.seq, request.data
    dtype, shape, count, time = request.dtype, request.shape, request.count, request.time
    sender = bytes(request.sender)
    try:
        if stream is None or seq is None or dtype is None or shape is None or data is None:
            raise _incomplete(request)
        layout = frame_format(dtype, shape)
        if not 0 < count <= MAX_FRAMES:
            raise RefusedError("count", f"count must be 1 to {MAX_FRAMES}, got {count}")
        if len(data) != count * layout.size:
            raise _wrong_length(len(data), count, layout)
        if time is not None and not math.isfinite(time):
            raise RefusedError("malformed", f"time must be finite, got {time}")
        if len(sender) > _MAX_SENDER:
            raise RefusedError("malformed", f"sender is longer than {MAX_NAME} bytes")
    except RefusedError as error:
        return _rejection(peer, request, error)
    return FrameBlock(
        peer, peer if sender == _NO_SENDER else sender, stream, seq, count, layout, data, time,
        request.reply, request.merge, request.errors, request.serial, request.answered,
        request.place, request.quiet,
    )  # fmt: skip


def refuse_unread(peer: Peer, payload: Payload, error: RefusedError) -> Rejection:
    return _rejection(peer, salvage(b"" if type(payload) is SeveralParts else payload), error)


def _rejection(peer: Peer, request: Request, error: RefusedError) -> Rejection:
    frames = request.count if 0 < request.count <= MAX_FRAMES else 1
    is_named = request.sender != NIL and len(request.sender) <= _MAX_SENDER
    return Rejection(
        peer, error, frames, request.stream, request.seq,
        bytes(request.sender) if is_named else peer, request.serial, request.answered,
    )  # fmt: skip


def _incomplete(request: Request) -> RefusedError:
    missing = [key for key in _REQUIRED if getattr(request, key) is None]
    return RefusedError("malformed", f"the request lacks {', '.join(missing)}")


def _wrong_length(length: int, count: int, layout: FrameFormat) -> RefusedError:
    wanted = f"{count} x {layout.dtype} {list(layout.shape)} needs {count * layout.size}"
    return RefusedError("data", f"data has {length} bytes, but {wanted}")
