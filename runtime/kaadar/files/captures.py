"""Which open files hold a radar's raw frames, and what radar made them."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from kaadar.errors import DataError, FrameError
from kaadar.files.axes import Arranged
from kaadar.files.stored import Stored, as_complex_if_records
from kaadar.model.frames import Array
from kaadar.radar import acconeer, infineon, ti
from kaadar.radar.description import Radar, differences
from kaadar.radar.maps import check_raw
from kaadar.radar.settings_files import read_radar, settings_beside
from kaadar.radar.words import samples_of
from kaadar.text import dimensions, some

# The arrays in which kaadar's own recordings describe their frames.
RECORDED_RADAR, RECORDED_RATE = "radar", "frame_rate"


@dataclass(frozen=True)
class Capture:
    radar: Radar
    frames: Stored  # along the first axis
    found: Sequence[str] = ()  # what checking the data showed
    amiss: Sequence[str] = ()  # the same, where it deserves a warning
    lead: float = 0.0  # how well the data bears out the stated order of I and Q, in decibels
    is_one_frame: bool = False  # with no first axis

    @property
    def arranged(self) -> Arranged:
        shape = self.frames.shape[not self.is_one_frame :]
        shape = (math.prod(shape[:-2]), *(1, *shape)[-2:])
        if self.is_one_frame:
            return Arranged(self.frames, "CHW", shape)
        return Arranged(self.frames, "NCHW", (self.frames.shape[0], *shape))


def find_captures(
    path: Path, named: Mapping[str, Any], stated: Radar | None, wanted: Radar | None
) -> list[Capture]:
    """Empty if the file is of no maker's format. `wanted` stands in for missing settings."""
    first = next(iter(named.values()), None)
    if isinstance(first, ti.WordFiles):
        return [_from_words(first, path, stated, wanted)]
    if infineon.is_recording(path):
        radar = stated or read_radar(path.with_name(infineon.SETTINGS))
        return [_described(radar, named["array"])]
    if (file := getattr(first, "file", None)) and acconeer.is_recording(file):
        sessions = [_described(*session) for session in acconeer.sessions(file)]
        return [each for each in sessions if each.frames.shape[0]] or sessions
    if {RECORDED_RADAR, "frames"} <= named.keys() and named[RECORDED_RADAR].dtype.kind == "S":
        text = named[RECORDED_RADAR][()].item()
        return [Capture(msgspec.json.decode(text, type=Radar), named["frames"])]
    return []


def from_array(array: Stored, radar: Radar) -> Capture:
    """Raw frames that someone has saved as they came."""
    with suppress(FrameError):
        check_raw(array.shape[1:], array.dtype.kind, radar)
        return Capture(radar, array)
    try:
        check_raw(array.shape, array.dtype.kind, radar)
    except FrameError as error:
        raise DataError(
            f"its array is {dimensions(array.shape)} {array.dtype}, and not raw {radar}"
        ) from error
    return Capture(radar, array, is_one_frame=True)


def as_wanted(capture: Capture, wanted: Radar, whose: str) -> Capture:
    """The capture in a form that the `wanted` radar's front end takes, unless it is another's."""
    if found := list(differences(capture.radar, wanted)):
        raise DataError(f"it was recorded with other settings than {whose}: {some(found, 4)}")
    if capture.radar.words == wanted.words or capture.frames.dtype.kind not in "iu":
        return capture
    return replace(capture, frames=_Decoded(capture.frames, capture.radar))


def _from_words(
    words: ti.WordFiles, path: Path, stated: Radar | None, wanted: Radar | None
) -> Capture:
    beside = None if stated else settings_beside(path)
    radar = read_radar(beside) if beside else stated or wanted
    if radar is None:
        raise DataError(
            "a DCA1000 capture does not describe itself; give TI's .cfg or mmWave Studio's JSON "
            "with --radar, or put it in the capture's folder"
        )
    if radar.words is None:
        raise DataError(f"it is a capture of TI's, but the settings or the model are for {radar}")
    frames, found, amiss, lead = ti.find_frames(words, radar, wanted.words if wanted else None)
    found = [f"settings from {beside}", *found] if beside else found
    if not (beside or stated):
        amiss = [*amiss, "no settings lie beside it, so it is taken to have the expected ones"]
    return Capture(frames.radar, frames, found, amiss, lead)


def _described(radar: Radar, frames: Stored) -> Capture:
    if frames.shape[1:] != radar.raw_shape:
        raise DataError(f"its array is {dimensions(frames.shape)}, but its settings give {radar}")
    return Capture(radar, as_complex_if_records(frames))


@dataclass(frozen=True)
class _Decoded:
    """Words in another order than a model's, as samples, which every model of TI frames takes."""

    words: Stored
    radar: Radar

    @property
    def shape(self) -> tuple[int, ...]:
        return self.words.shape[0], *self.radar.sample_shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.complex64 if self.radar.is_complex else np.float32)

    def __getitem__(self, rows: Any) -> Array:
        return samples_of(self.words[rows], self.radar)
