"""Wire protocol 1: its messages and limits, with no I/O. docs/protocol.md is the reference."""

import re
from typing import Annotated, Any

import msgspec

from kaadar.errors import RefusedError
from kaadar.stream.decisions import Decision, Event, Place

VERSION = 1
DEFAULT_FRAMES = "tcp://127.0.0.1:5555"
DEFAULT_DECISIONS = "tcp://127.0.0.1:5556"

MAX_MESSAGE_BYTES = 2_100_000  # room for 2 MiB of frames
MAX_FRAMES = 1024  # in one message
MAX_NAME = 128  # characters in a stream's name, and bytes in a sender's id

UNNAMED = "stream-"  # and random digits make the name of a client's stream, unless it is given one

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
    serial: Natural | None = None  # rises with each new request of a sender; a resend repeats it
    answered: Natural = 0  # the sender has no more use for the answers below this serial
    place: Place | None = None  # of a lone chip in its scene
    quiet: bool = False  # a trial: its decisions are for the sender alone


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
    events: list[Event] | None = None  # likewise: each stream's label, as the event that set it
    published: dict[str, int] | None = None  # likewise: all messages so far, by kind of topic


class _Header(msgspec.Struct):
    """The keys that place a bad message, left undecoded since they may be huge."""

    v: msgspec.Raw = NIL
    stream: msgspec.Raw = NIL
    seq: msgspec.Raw = NIL
    count: msgspec.Raw = NIL
    sender: msgspec.Raw = NIL
    serial: msgspec.Raw = NIL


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


def is_unnamed(stream: str) -> bool:
    """Whether a client made this name up, so that the stream will never return."""
    return bool(re.fullmatch(f"{UNNAMED}[0-9a-f]{{16}}", stream))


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
        _check_version(salvage(payload).v)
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


def salvage(payload: Payload) -> Request:
    """As much of the keys that place a bad message as can be read."""
    try:
        header = msgspec.msgpack.decode(payload, type=_Header)
    except _UNDECODABLE:
        header = _Header()
    return Request(
        _read(header.v, int) or VERSION,
        _read(header.stream, str),
        _read(header.seq, Natural),
        sender=header.sender,
        count=_read(header.count, int) or 1,
        serial=_read(header.serial, Natural),
    )


def _read(value: msgspec.Raw, kind: Any) -> Any:
    try:
        return msgspec.msgpack.decode(value, type=kind)
    except _UNDECODABLE:
        return None
