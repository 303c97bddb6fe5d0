"""What a radar's raw frames are, and which maps are formed from them.

Model files and recordings store these names, so they stay as they are.
"""

import math
from collections.abc import Iterator
from typing import Literal

import msgspec

from kaadar.text import dimensions, some

Maker = Literal["TI", "Infineon", "Acconeer"]

LIGHT = 299_792_458.0  # m/s
# Boards round their timing, and tools their printing, by far less. Nor would a map show it.
SAME_WITHIN = 0.01


class Words(msgspec.Struct, frozen=True):
    """The order in which a DCA1000 card sends its 16-bit words."""

    lanes: Literal[2, 4]
    q_first: bool = False
    bits: int = 16
    columns: tuple[int, ...] = ()  # of four lanes, those that carry the receivers


class Radar(msgspec.Struct, frozen=True, kw_only=True):
    maker: Maker
    chirps: int  # of each transmitter in a frame; for a pulsed radar, sweeps
    samples: int  # of a chirp; for a pulsed radar, the points of a sweep
    transmitters: tuple[int, ...] = (1,)  # in the order of their turns, counted from 1
    receivers: tuple[int, ...] = (1,)
    sampling: Literal["real", "complex", "complex 2x"] = "complex"
    wavelength: float  # m
    range_step: float  # m
    speed_step: float  # m/s
    frame_rate: float | None = None  # a second
    points: tuple[float, ...] = ()  # a pulsed radar's ranges, which need no transform
    pulses: tuple[str, ...] = ()  # and its profile for each run of them
    words: Words | None = None

    @property
    def is_complex(self) -> bool:
        return self.sampling != "real"

    @property
    def ranges(self) -> tuple[float, ...]:
        """Each bin's, in metres. Unless sampling is plainly complex, half the bins are images."""
        bins = self.samples if self.sampling == "complex" else self.samples // 2
        return self.points or tuple(number * self.range_step for number in range(bins))

    @property
    def speeds(self) -> tuple[float, ...]:
        """Each Doppler bin's, in metres a second. What recedes is positive."""
        return tuple((bin - self.chirps // 2) * self.speed_step for bin in range(self.chirps))

    @property
    def sample_shape(self) -> tuple[int, ...]:
        """A frame of samples, as the maker's software gives it."""
        receivers = len(self.receivers)
        if self.maker == "Acconeer":
            return self.chirps, self.samples
        if self.maker == "Infineon":
            return receivers, self.chirps, self.samples
        return self.chirps * len(self.transmitters), receivers, self.samples

    @property
    def raw_shape(self) -> tuple[int, ...]:
        """A frame as the sensor gives it, which for TI is the card's words."""
        if self.words is None:
            return self.sample_shape
        (chirps, receivers, samples), parts = self.sample_shape, 1 + self.is_complex
        if self.words.lanes == 2:
            return chirps, receivers, samples * parts
        return chirps, samples, 4 * parts

    @property
    def raw_type(self) -> str:
        return {"TI": "int16", "Infineon": "uint16", "Acconeer": "complex64"}[self.maker]

    def __str__(self) -> str:
        return f"{self.maker} frames of {dimensions(self.raw_shape)} {self.raw_type}"


class FrontEnd(msgspec.Struct, frozen=True):
    radar: Radar
    bins: int  # how many of the nearest ranges are kept

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """Receivers whose difference in phase tells the direction.

        On a straight array both pairs tell left from right. On a square or an L, one tells up
        from down. Infineon's L has its third receiver at the corner.
        """
        count = len(self.radar.receivers)
        if self.radar.maker == "Infineon" and count == 3:
            return [(0, 2), (1, 2)]
        return [(0, 1), (1, 2)][: count - 1]

    @property
    def map_shape(self) -> tuple[int, int, int]:
        """The magnitude and a beam for each pair, by range and by Doppler."""
        return 1 + len(self.pairs), self.bins, self.radar.chirps


def differences(given: Radar, wanted: Radar) -> Iterator[str]:
    """What would make the maps of one radar mean something else than those of the other."""
    if given.maker != wanted.maker:
        yield f"the maker is {given.maker} and not {wanted.maker}"
        return
    is_pulsed = bool(wanted.points)
    for field, name, unit in (
        ("chirps", "the number of " + ("sweeps" if is_pulsed else "chirp loops"), ""),
        ("samples", "the number of " + ("points" if is_pulsed else "samples a chirp"), ""),
        ("transmitters", "the order of transmitters", ""),
        ("receivers", "the set of receivers", ""),
        ("sampling", "the sampling", ""),
        ("wavelength", "the wavelength", " m"),
        ("range_step", "the range step", " m"),
        ("speed_step", "the speed step", " m/s"),
        ("points", "the list of ranges", " m"),
        ("pulses", "the pulse profile", ""),
    ):
        own, other = (_listed(getattr(each, field)) for each in (given, wanted))
        if len(own) != len(other) or not all(map(_is_same, own, other)):
            yield f"{name} is {_text(own)}{unit} and not {_text(other)}{unit}"


def _listed(value: object) -> tuple[object, ...]:
    return value if isinstance(value, tuple) else (value,)


def _is_same(first: object, second: object) -> bool:
    if isinstance(first, float) and isinstance(second, float):
        return math.isclose(first, second, rel_tol=SAME_WITHIN)
    return first == second


def _text(values: tuple[object, ...]) -> str:
    text = some((f"{each:.4g}" if isinstance(each, float) else str(each) for each in values), 6)
    return f"({text})" if len(values) > 1 else text
