"""What `kaadar record` writes: a file for each unbroken run of a stream's frames."""

import logging
from collections.abc import Callable
from pathlib import Path
from time import monotonic

import msgspec
import numpy as np

from kaadar.atomic import replacing
from kaadar.files.captures import RECORDED_RADAR, RECORDED_RATE
from kaadar.files.scale import ScaleVote
from kaadar.model.card import Intake
from kaadar.model.frames import Array, as_float32, floor_silence, frame_shape
from kaadar.motion.profiles import profiles_of
from kaadar.motion.settings import MOTION
from kaadar.radar.description import FrontEnd
from kaadar.radar.maps import form_maps
from kaadar.server.arrivals import FrameBlock
from kaadar.server.engine import Result
from kaadar.server.sinks import Sink
from kaadar.server.sinks.recordings import recording_name
from kaadar.stream.clock import Clock
from kaadar.stream.counting import RepetitionCounter
from kaadar.text import dimensions
from kaadar.wire.status import Status

log = logging.getLogger(__name__)

MOST_TAKES = 64  # at once; each holds a file open
SHOW_SECONDS = 0.5
# A shorter or a faster run is a file that is being replayed, and its pace says nothing.
TIMED_SECONDS, FASTEST_RATE = 2.0, 500.0
FEWEST_SPEEDS = 8  # of a frame that could be a Doppler map


class Take:
    """It grows as an `.npy` that is whole after every block, so that a crash loses nothing."""

    def __init__(self, folder: Path, first: FrameBlock, front_end: FrontEnd | None) -> None:
        self.frames = self.lost = 0
        self.counter = RepetitionCounter()
        self._first, self._front_end, self._next_seq = first, front_end, first.seq
        self._shape = first.format.shape if front_end else frame_shape(first.format.shape)
        self._clock, self._vote = Clock(Intake(shape=(1, 1, 1))), ScaleVote()
        self._times: list[float] = []  # of the first frame and of the latest
        folder.mkdir(parents=True, exist_ok=True)
        self._path = folder / f"{recording_name(first.stream)}.npy"
        self._file = self._path.open("xb")
        self._write_header()

    @property
    def rate(self) -> float | None:
        rate, is_long = self._clock.rate, self._times[-1] - self._times[0] >= TIMED_SECONDS
        return rate if rate and is_long and rate <= FASTEST_RATE else None

    def continues(self, block: FrameBlock) -> bool:
        is_same = (block.sender, block.format) == (self._first.sender, self._first.format)
        return is_same and block.seq >= self._next_seq

    def add(self, block: FrameBlock, time: float) -> None:
        self._file.seek(0, 2)
        self._file.write(block.data)
        self.frames, self.lost = self.frames + block.count, self.lost + block.seq - self._next_seq
        self._write_header()
        self._next_seq, self._times = block.seq + block.count, [*self._times[:1], time]
        self._clock.follows_pause(block.seq, time)
        self._count(np.ndarray((block.count, *self._shape), block.format.dtype, block.data))

    def finish(self) -> Path:
        """Pack it with the radar's settings and the frame rate."""
        self._file.close()
        radar, rate = self._front_end and self._front_end.radar, self.rate and round(self.rate, 2)
        if radar and rate and not radar.words:  # only TI's settings fix the rate
            radar = msgspec.structs.replace(radar, frame_rate=rate)
        facts = {RECORDED_RADAR: radar and msgspec.json.encode(radar), RECORDED_RATE: rate}
        with replacing(packed := self._path.with_suffix(".npz")) as file:
            arrays: dict[str, Array] = {name: np.array(v) for name, v in facts.items() if v}
            np.savez(file, frames=np.load(self._path, mmap_mode="r"), **arrays)  # type: ignore[arg-type]
        self._path.unlink()
        return packed

    def describe(self) -> str:
        rate = (self._front_end and self._front_end.radar.frame_rate) or self.rate
        parts = [f"{self.frames} frames of {dimensions(self._first.format.shape)}"]
        if self.rate:
            parts.append(f"{self.rate:.3g} a second")
        if self.lost:
            parts.append(f"{self.lost} lost")
        if (repetitions := self.counter.count(MOTION.usual_window(rate))) is not None:
            parts.append(f"{repetitions} repetitions")
        return ", ".join(parts)

    def _write_header(self) -> None:
        """NumPy leaves room in it for the first axis to grow."""
        kind, shape = np.dtype(self._first.format.dtype).str, (self.frames, *self._shape)
        self._file.seek(0)
        header = {"descr": kind, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(self._file, header)
        self._file.flush()

    def _count(self, frames: Array) -> None:
        if self._front_end:
            frames = form_maps(frames, self._front_end)
        elif frames.dtype.kind == "c" or frames.shape[-1] < FEWEST_SPEEDS:
            return
        self._vote.add(frames)
        maps, scale = as_float32(frames), self._vote.scale
        profiles = profiles_of(floor_silence(maps) if scale == "db" else maps, scale)
        self.counter.add(profiles[np.isfinite(profiles).all(axis=1)], maps.shape[1:])


class Takes(Sink):
    """`show` gets a line of progress, or with True the last word on a file."""

    def __init__(
        self, folder: Path, front_end: FrontEnd | None, show: Callable[[str, bool], None]
    ) -> None:
        self.written = 0
        self._folder, self._front_end, self._show = folder, front_end, show
        self._takes: dict[str, Take] = {}
        self._shown, self._due = "", 0.0
        folder.mkdir(parents=True, exist_ok=True)  # so that it fails now, if it will

    def take(self, results: list[Result]) -> None:
        for result in results:
            name, first = result.stream, 0
            if not result.blocks and name in self._takes and self._takes[name].frames > 1:
                self._finish(name)  # it has gone silent
            for block in result.blocks:
                if name in self._takes and not self._takes[name].continues(block):
                    self._finish(name)
                if name not in self._takes:
                    self._begin(block)
                self._takes[name].add(block, result.decisions[first].time)
                first += block.count
        self._show_progress()

    def wants_status(self) -> bool:
        return True

    def report(self, status: Status) -> None:
        if status.uptime_seconds > SHOW_SECONDS:
            self._show_progress()

    def close(self) -> None:
        for name in list(self._takes):
            self._finish(name)
        if not any(self._folder.iterdir()):
            self._folder.rmdir()

    def _begin(self, block: FrameBlock) -> None:
        if len(self._takes) == MOST_TAKES:
            self._finish(next(iter(self._takes)))
        if not self._front_end and block.format.dtype.startswith("complex"):
            log.warning("if these complex frames are a radar's raw samples, record with --radar")
        self._takes[block.stream] = Take(self._folder, block, self._front_end)

    def _finish(self, name: str) -> None:
        take = self._takes.pop(name)
        self._show(f"wrote {take.finish()}: {take.describe()}", True)
        self.written += 1

    def _show_progress(self) -> None:
        if monotonic() >= self._due:
            self._due = monotonic() + SHOW_SECONDS
            lines = [f"{name}: {take.describe()}" for name, take in self._takes.items()]
            if (line := "; ".join(lines) or "waiting for frames; Ctrl-C ends") != self._shown:
                self._show(line, False)
                self._shown = line
