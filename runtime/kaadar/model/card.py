"""What a model file says about itself."""

import sys
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec

from kaadar.errors import ModelError
from kaadar.motion.settings import profile_bins
from kaadar.radar.description import FrontEnd, Radar
from kaadar.text import dimensions

CARD_KEY = "kaadar.card"
PROBES_KEY = "kaadar.probes"
LAST_CHANGE = "last_change"  # in the provenance: what the page did, and to which model
CARD_VERSION = 2  # the first has the same card, but its file lacks what enrolling needs

ANY_SHAPE = (0, 0, 0)  # in the card of a server that only records
NO_OBJECT = 100.0  # the novelty of a frame that is blank, noise, or in the wrong scale

Kind = Literal["chip", "range-doppler", "image"]
Scale = Literal["magnitude", "power", "db", "linear"]
Form = Literal["factored", "quadratic"]
Precision = Literal["int8", "float32"]


class Intake(msgspec.Struct, frozen=True, kw_only=True):
    """The frames that a model takes."""

    shape: tuple[int, int, int]  # channels, height, width
    window: int = 1
    crop: bool = False  # larger frames are centre-cropped
    scale: Scale = "magnitude"
    least: tuple[int, int] | None = None  # smaller frames are padded, down to this height and width
    front_end: FrontEnd | None = None  # frames come raw, and `shape` is that of their maps
    profiled: bool = False  # a window holds each frame's Doppler and range profiles
    rate: float | None = None  # the frames a second that a window was learnt at
    # Of its training frames. A file from before this was noted is taken to have had chips.
    largest: tuple[int, int] = (256, 256)
    spacing: tuple[float, float] | None = None  # metres between their rows, and their columns

    @property
    def row_shape(self) -> tuple[int, int, int]:
        """What `prepare` makes of a frame."""
        return (
            (1, 1, self.shape[0] * sum(profile_bins(self.shape))) if self.profiled else self.shape
        )

    @property
    def radar(self) -> Radar | None:
        return self.front_end.radar if self.front_end else None

    @property
    def sent_shape(self) -> tuple[int, ...]:
        """One frame, as a sensor sends it."""
        return self.front_end.radar.raw_shape if self.front_end else self.shape

    @property
    def input_shape(self) -> tuple[int, ...]:
        """One input of the graph: a frame, or a window of frames."""
        if self.profiled:
            return self.window, self.row_shape[-1]
        return self.shape if self.window == 1 else (self.window, *self.shape)

    def of_any_size(self) -> "Intake":
        """With this, even a whole scene is a frame."""
        return msgspec.structs.replace(self, crop=True, largest=(sys.maxsize, sys.maxsize))

    def as_plain_frames(self) -> "Intake":
        """With this, `prepare` only crops and scales a formed map."""
        return msgspec.structs.replace(self, front_end=None, profiled=False)


def sizes_taken(intake: Intake) -> str:
    if intake.shape == ANY_SHAPE:
        return "any shape"
    if front_end := intake.front_end:
        reach = front_end.radar.ranges[front_end.bins - 1]
        return f"raw {front_end.radar}, for maps of {dimensions(intake.shape)} up to {reach:.2f} m"
    padded = f", and pads frames down to {dimensions(intake.least)}" if intake.least else ""
    return dimensions(intake.shape) + (" or larger" if intake.crop else "") + padded


class Card(Intake, frozen=True, kw_only=True):
    version: int
    kind: Kind
    classes: tuple[str, ...]
    thresholds: tuple[float, ...]  # per class, on the reconstruction error
    accept: float  # the share of known frames that the thresholds aim to accept
    patience: int  # how many agreeing decisions make an event
    provenance: dict[str, Any]
    gestures: tuple[str, ...] = ()  # the classes that are events, and not lasting states

    @property
    def states(self) -> set[str]:
        return set(self.classes) - set(self.gestures)


class Probe(msgspec.Struct, frozen=True):
    """An input with the errors that the exporter got from it, for the check at load."""

    pattern: bytes  # float32 values, repeated until they fill one input
    errors: list[float]


class _Versioned(msgspec.Struct):
    version: int


def is_checkpoint(path: str | Path) -> bool:
    """A checkpoint begins with its header's length and then that JSON; an ONNX file never does."""
    try:
        with open(path, "rb") as file:
            return file.read(9)[8:] == b"{"
    except OSError as error:
        raise ModelError(f"cannot load {path}: {error.strerror}") from error


Schema = TypeVar("Schema")


def decode_versioned(text: str, schema: type[Schema], newest: int) -> Schema:
    """Decode stored JSON, looking at its version before trusting the rest."""
    try:
        version = msgspec.json.decode(text, type=_Versioned).version
        if version > newest:
            raise ModelError(
                f"it has format version {version} and this kaadar reads up to {newest}; "
                "upgrade kaadar"
            )
        return msgspec.json.decode(text, type=schema)
    except msgspec.DecodeError as error:
        raise ModelError(f"its description is damaged: {error}") from error
