"""What the server writes to the page's process: a `Setup`, and then an `Update` at each tick."""

import msgspec

from kaadar.stream.decisions import Decision, Event
from kaadar.wire.status import Status


class Setup(msgspec.Struct):
    model: bytes  # its path, which need not be text
    host: str
    port: int
    password: str | None
    name: str | None  # under which a proxy offers the page
    frames: str  # the server's endpoint
    is_demo: bool


class Started(msgspec.Struct):
    """The one line that the page writes back."""

    port: int = 0
    problem: str | None = None


class Frames(msgspec.Struct):
    dtype: str
    shape: tuple[int, ...]
    data: bytes


class Passage(msgspec.Struct):
    """Some of a stream's frames, with what the server made of them."""

    stream: str
    frames: list[Frames]
    decisions: list[Decision]
    events: list[Event]
    strange: list[tuple[int, int]]  # the first frame of each motion that was no class, and its end


class Update(msgspec.Struct):
    passages: list[Passage]
    status: Status | None
