"""What the runtime says about a frame, and about a stream."""

from typing import Annotated, Literal

import msgspec

State = Literal["known", "unknown", "filling", "shed", "refused"]


class Place(msgspec.Struct, omit_defaults=True, gc=False):
    """Where in a scene a chip was cut. The server only hands it back."""

    row: int
    column: int
    scene: Annotated[str, msgspec.Meta(max_length=256)] | None = None
    x: float | None = None  # on the map
    y: float | None = None


class Decision(msgspec.Struct, omit_defaults=True, gc=False):
    """The verdict on one frame. Only `known` and `unknown` have scores."""

    stream: str
    seq: int
    time: float
    state: State
    label: str | None  # None unless known
    nearest: str | None  # the class that reconstructs the frame best
    novelty: float | None  # that class's error over its threshold; above 1 is unknown
    model: str
    confidence: float | None = None  # that `nearest` is the right one of the classes, 0 to 1
    reason: str | None = None  # why it was refused
    errors: dict[str, float] | None = None  # per class, on request
    rest: bool = False  # known to be no class: a pause, or a gesture's lead-in or lead-out
    moving: bool = False  # something has moved within the hold time
    place: Place | None = None  # as its sender gave it


class Event(msgspec.Struct, omit_defaults=True):
    """A gesture, or a change of a stream's lasting label, announced at frame `seq`."""

    stream: str
    seq: int
    time: float
    state: Literal["known", "unknown"]
    label: str | None
    previous: str | None
    model: str
    silent: bool = False  # no frames are being decided any more, so there is no label
    rest: bool = False  # a lasting label has given way to rest
    start: int | None = None  # a gesture's first frame; no other event has one
    end: int | None = None  # and its last
    confidence: float | None = None  # that it is this gesture, and not another class


def decision_size(errors_listed: int) -> int:
    """About how many bytes of memory a decision takes, with the errors of that many classes."""
    return 450 + 70 * errors_listed if errors_listed else 250
