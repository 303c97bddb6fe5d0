"""Captures of TI's DCA1000 card: bare words, perhaps in several files, in a doubtful order."""

import re
import struct
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from kaadar.radar.description import Radar, Words
from kaadar.radar.transforms import hann
from kaadar.radar.words import Array, as_sent, samples_of

SPLIT_BYTES = 10**9  # mmWave Studio begins another file at a gibibyte
CHECKED_FRAMES, CHECKED_CHIRPS = 8, 2048
# In decibels. Chance gives a few, and real captures gave 14 to 40 for the order of I and Q.
CLEAR_EVIDENCE = 10.0

_NUMBERED = re.compile(r"(.*_)(0|[1-9]\d*)(\.bin)", re.IGNORECASE)
_PACKET_HEADER = struct.Struct("<II6s")


def first_part(path: Path) -> Path:
    """The file with which a capture begins. Users' own `swipe_1.bin` is a capture by itself."""
    if not (name := _NUMBERED.fullmatch(path.name)):
        return path
    first = path.with_name(f"{name[1]}0{name[3]}")
    return first if first.exists() and _is_split(first) else path


def _is_split(first: Path) -> bool:
    return first.stem.endswith("_Raw_0") or first.stat().st_size >= SPLIT_BYTES


def _parts(path: Path) -> list[Path]:
    name = _NUMBERED.fullmatch(path.name)
    if name and name[1].endswith("_Raw_") and name[2] != "0":
        raise ValueError(
            f"it continues {name[1]}0{name[3]}, without which its frames cannot be found"
        )
    if not (name and name[2] == "0" and _is_split(path)):
        return [path]
    numbered = (path.with_name(f"{name[1]}{number}{name[3]}") for number in count())
    parts = list(takewhile(Path.exists, numbered))
    if any(first_part(each) == path and each not in parts for each in path.parent.iterdir()):
        raise ValueError(f"its part {name[1]}{len(parts)}{name[3]} is missing")
    return parts


class WordFiles:
    """The words of all of a capture's files, as one array that is read a slice at a time."""

    dtype = np.dtype("<i2")

    def __init__(self, path: Path) -> None:
        self._sizes = {part: part.stat().st_size for part in _parts(path)}
        self.shape = (sum(self._sizes.values()) // 2,)
        with path.open("rb") as file:
            header = file.read(_PACKET_HEADER.size).ljust(_PACKET_HEADER.size)
        sequence, length, sent_before = _PACKET_HEADER.unpack(header)
        if sequence == 1 and 0 < length <= 1466 and not any(sent_before):
            raise ValueError(
                "it still has a header on each packet (sequenceNumberEnable), which kaadar does "
                "not support; give the file that TI's packet reordering makes of it"
            )

    def __getitem__(self, words: Any) -> Array:
        first, stop, _ = words.indices(self.shape[0])
        content, start, filled = np.empty(2 * (stop - first), np.uint8), 2 * first, 0
        for path, size in self._sizes.items():
            if start < size and filled < len(content):
                with path.open("rb") as file:
                    file.seek(start)
                    filled += file.readinto(content[filled : filled + size - start].data)
            start = max(start - size, 0)
        if filled < len(content):
            raise ValueError("it is cut short")
        return content.view(self.dtype)


@dataclass(frozen=True)
class WordFrames:
    """A capture's whole frames, with their words as the card sent them."""

    words: WordFiles
    radar: Radar
    is_reordered: bool = False
    is_toggled: bool = False  # the recorder has added 0x8000 to each word
    dtype = WordFiles.dtype

    @property
    def size(self) -> int:
        return int(np.prod(self.radar.raw_shape))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.words.shape[0] // self.size, *self.radar.raw_shape

    def __getitem__(self, rows: Any) -> Array:
        assert self.radar.words is not None
        first, stop, _ = rows.indices(self.shape[0])
        frames = self.words[first * self.size : stop * self.size].reshape(-1, *self.shape[1:])
        if self.is_toggled:
            frames ^= np.int16(-0x8000)
        return as_sent(frames, self.radar.words.lanes) if self.is_reordered else frames


class Checked(NamedTuple):
    frames: WordFrames
    found: list[str]
    amiss: list[str]  # findings that deserve a warning
    lead: float  # decibels by which the near ranges outdo their mirror, in the stated order


def find_frames(words: WordFiles, radar: Radar, settled: Words | None) -> Checked:
    """The frames in the word order that the data shows. A model's order is `settled` already."""
    order, stated = radar.words, WordFrames(words, radar)
    assert order is not None
    if not stated.shape[0]:
        raise ValueError(f"its {2 * words.shape[0]} bytes are less than one of its {radar}")
    if stated.size % (2 * order.lanes) and order.lanes == 2 and radar.is_complex:
        raise ValueError("two lanes cannot carry an odd number of complex samples in a frame")
    found, amiss = [], []
    if rest := 2 * (words.shape[0] % stated.size):
        amiss.append(
            f"left out {rest} bytes after the last whole frame; if the capture was not cut "
            "short, the settings are not its own"
        )
    chosen = np.unique(np.linspace(0, stated.shape[0] - 1, CHECKED_FRAMES).astype(int))
    frames = np.concatenate([stated[at : at + 1] for at in chosen])
    if is_toggled := bool(np.median(np.abs(frames.astype(np.int32))) > 2**14):
        frames ^= np.int16(-0x8000)
        found.append("each word's highest bit is toggled (MSBToggle)")

    # A wrong order adds images of every echo, which lift the spectrum off its floor.
    gain = 0.0
    if stated.size % (2 * order.lanes) == 0:
        undone = as_sent(frames, order.lanes)
        gain = np.sum(_decibels(_spectrum(frames, radar) / _spectrum(undone, radar)))
    if is_reordered := gain > CLEAR_EVIDENCE:
        frames = undone
        found.append("the data shows that TI's recorder has reordered the words (reorderEnable)")
    elif gain < -CLEAR_EVIDENCE:
        found.append("the data shows that the words lie as the card sent them")
    else:
        found.append("the data cannot show the word order, so it is taken to be the card's own")

    used = np.flatnonzero(frames.reshape(-1, 4).any(axis=0)) if order.lanes == 4 else ()
    if len(used) == len(order.columns):
        radar = replace(radar, words=replace(order, columns=tuple(map(int, used))))
    if not frames.any():
        amiss.append("the frames that were checked hold nothing but zeros")
    lead = 0.0
    if radar.is_complex:
        radar, finding, lead = _check_i_and_q(_spectrum(frames, radar), radar, settled)
        (amiss if lead < -CLEAR_EVIDENCE else found).append(finding)
    return Checked(WordFrames(words, radar, is_reordered, is_toggled), found, amiss, lead)


def _check_i_and_q(
    spectrum: Array, radar: Radar, settled: Words | None
) -> tuple[Radar, str, float]:
    """Swapping I and Q mirrors the ranges, and near echoes are far stronger than distant ones.

    One distant target can mislead, so a single capture never overrules a model and its settings.
    """
    assert radar.words is not None
    stated, other = ("Q", "I") if radar.words.q_first else ("I", "Q")
    swapped = replace(radar, words=replace(radar.words, q_first=not radar.words.q_first))

    def lead(bins: int) -> float:
        return float(_decibels(spectrum[2:bins].sum() / spectrum[:-bins:-1][1:].sum()))

    bins = len(spectrum)
    quarter, half = (lead(bins // 4), lead(bins // 2)) if bins >= 12 else (0.0, 0.0)
    if (most := max(quarter, half)) > CLEAR_EVIDENCE:
        return radar, f"the data confirms {stated} first (by {most:.0f} dB)", most
    if settled and settled.q_first != radar.words.q_first:
        return swapped, f"it is read with {other} first, like the model's captures", 0.0
    if quarter < -CLEAR_EVIDENCE and not settled:
        finding = f"the settings put {stated} first, but the data shows {other} first"
        return swapped, f"{finding} (by {-quarter:.0f} dB), so it is read that way", quarter
    if half < -CLEAR_EVIDENCE:
        finding = f"with {stated} first, the echoes lie in the far half of the ranges"
        return radar, f"{finding}. If they do not really, I and Q are swapped", half
    return radar, f"the data cannot show the order of I and Q; the settings put {stated} first", 0.0


def _spectrum(frames: Array, radar: Radar) -> Array:
    """The power at each beat frequency, over every lane, since it is not known which are used."""
    assert radar.words is not None
    samples = samples_of(frames, replace(radar, words=replace(radar.words, columns=(0, 1, 2, 3))))
    chirps = samples.reshape(-1, *samples.shape[2:])
    chirps = chirps[:: 1 + len(chirps) // CHECKED_CHIRPS] * hann(radar.samples)
    return np.square(np.abs(np.fft.fft(chirps))).mean(axis=(0, 1)) + 1e-12


def _decibels(ratio: Array) -> Array:
    return 10 * np.log10(ratio)
