"""Wire protocol 1: its messages and limits, with no I/O. docs/protocol.md is the reference."""

from typing import Annotated, Any

import msgspec

from kaadar.errors import RefusedError
from kaadar.stream.decisions import Decision, Event

VERSION = 1
DEFAULT_FRAMES = "tcp://127.0.0.1:5555"
DEFAULT_DECISIONS = "tcp://127.0.0.1:5556"

MAX_MESSAGE_BYTES = 16 * 2**20
MAX_FRAMES = 1024  # in one message
MAX_NAME = 128  # characters in a stream's name, and bytes in a sender's id

STATUS_TOPIC = "status"
SYNC_PREFIX = "~sync/"

ITEM_BYTES = {
    **{f"{sign}int{bits}": bits // 8 for sign in ("u", "") for bits in (8, 16, 32, 64)},
    **{f"float{bits}": bits // 8 for bits in (16, 32, 64)},
    **{f"complex{bits}": bits // 8 for bits in (64, 128)},
}

Payload = Any  # whatever has the buffer protocol and a length, such as bytes or a ZeroMQ frame

NIL = msgspec.Raw(b"\xc0")
Natural = Annotated[int, msgspec.Meta(ge=0, lt=2**63 - 1)]
Shape = Annotated[tuple[Natural, ...], msgspec.Meta(max_length=8)]


class Request(msgspec.Struct, omit_defaults=True, gc=False):
    """Frames to decide on, or with `op` a question about the server."""

    v: int
    stream: str | None = None
    seq: Natural | None = None
    dtype: str | None = None
    shape: Shape | None = None
    data: bytes | None = None
    time: float | None = None
    sender: msgspec.Raw = NIL  # any value will do, so it stays undecoded
    count: int = 1
    reply: bool = True
    merge: bool = False
    errors: bool = False
    op: str | None = None


class Problem(msgspec.Struct):
    code: str
    message: str


class Answer(msgspec.Struct, omit_defaults=True, gc=False):
    """Either decisions, or an error with as much as is known of the request that caused it."""

    v: int
    decisions: list[Decision] | None = None
    error: Problem | None = None
    stream: str | msgspec.UnsetType | None = msgspec.UNSET
    seq: int | msgspec.UnsetType | None = msgspec.UNSET


class Position(msgspec.Struct):
    """How far a topic has counted. The count restarts only with a new `epoch`."""

    epoch: int
    n: int


class Publication(Position, omit_defaults=True):
    """Any published map. Status and events have more keys beside these."""

    v: int
    decisions: list[Decision] | None = None
    topics: dict[str, Position] | None = None  # in status and in the answer to `~sync`
    events: list[Event] | None = None  # in the answer to `~sync`: each stream's latest


class _Sender(msgspec.Struct):
    """The keys that help a client to place an error, left undecoded since they may be huge."""

    v: msgspec.Raw = NIL
    stream: msgspec.Raw = NIL
    seq: msgspec.Raw = NIL


encode = msgspec.msgpack.Encoder().encode
decode_map = msgspec.msgpack.Decoder(dict[str, Any]).decode
decode_answer = msgspec.msgpack.Decoder(Answer).decode
decode_event = msgspec.msgpack.Decoder(Event).decode
decode_publication = msgspec.msgpack.Decoder(Publication).decode
_decode_request = msgspec.msgpack.Decoder(Request).decode
_UNDECODABLE = (msgspec.DecodeError, RecursionError, UnicodeDecodeError)


def decision_topic(stream: str | None) -> str:
    return "decision/" if stream is None else f"decision/{stream}/"


def event_topic(stream: str | None) -> str:
    return "event/" if stream is None else f"event/{stream}/"


def too_large(size: int) -> RefusedError:
    return RefusedError(
        "too_large", f"the message has {size} bytes; the limit is {MAX_MESSAGE_BYTES}"
    )


def decode_request(payload: Payload) -> Request:
    if len(payload) > MAX_MESSAGE_BYTES:
        raise too_large(len(payload))
    try:
        request = _decode_request(payload)
    except RecursionError as error:
        raise RefusedError("malformed", "the message is nested too deeply") from error
    except _UNDECODABLE as error:
        _check_version(_salvage(payload, "v", int) or VERSION)
        raise RefusedError("malformed", f"not a valid request: {str(error)[:200]}") from error
    if request.v != VERSION:
        _check_version(request.v)
    return request


def _check_version(version: int) -> None:
    if version != VERSION:
        raise RefusedError("version", f"this server speaks version {VERSION}, not {version}")


def check_stream_name(name: str) -> None:
    if not 0 < len(name) <= MAX_NAME or "/" in name:
        raise RefusedError(
            "stream",
            f"a stream's name has 1 to {MAX_NAME} characters and no '/'; got {name[:MAX_NAME]!r}"
            + (f" and {len(name) - MAX_NAME} more" if len(name) > MAX_NAME else ""),
        )


def salvage(payload: Payload) -> tuple[str | None, int | None]:
    """The stream and the `seq` of a message that is bad elsewhere, where they can be read."""
    return _salvage(payload, "stream", str), _salvage(payload, "seq", int)


def _salvage(payload: Payload, key: str, kind: type) -> Any:
    try:
        value = getattr(msgspec.msgpack.decode(payload, type=_Sender), key)
        return msgspec.msgpack.decode(value, type=kind)
    except _UNDECODABLE:
        return None
