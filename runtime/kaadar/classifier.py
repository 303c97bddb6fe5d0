"""Frames in, decisions out, with no sockets."""

from pathlib import Path
from time import time as now

from numpy.typing import ArrayLike

from kaadar.errors import FrameError
from kaadar.model.frames import Array, as_numbers, check_shape, frame_shape
from kaadar.model.scorer import Scorer
from kaadar.scenes.objects import find_objects
from kaadar.scenes.scanning import SceneInMemory, SceneObject
from kaadar.stream.deciding import decide
from kaadar.stream.decisions import Decision, Event
from kaadar.stream.state import StreamState
from kaadar.text import dimensions


class Classifier(Scorer):
    """An exported model. `card` describes it, and `id` names the file's content."""

    def __init__(self, path: str | Path) -> None:
        super().__init__(path)
        self._nameless = StreamState("", self.card)  # without a window, deciding leaves it as is

    def classify(self, frames: ArrayLike, *, errors: bool = False) -> list[Decision]:
        """Decide on each of (N, ...) frames; `errors` adds every class's reconstruction error.

        A model with a window takes the frames as one clip, so the first are `filling`. Unless they
        are raw, it also takes (N, time, channels, height, width) for each clip's last decision.
        """
        frames, card = as_numbers(frames), self.card
        if frames.ndim == 5 and card.window > 1 and frames.shape[1] and not card.radar:
            ends = frames[:, -card.window :]
            return [
                self._clip(clip, seq + 1 - len(clip), errors)[-1] for seq, clip in enumerate(ends)
            ]
        is_one = (
            frames.shape == card.sent_shape
            if card.radar
            else frames.ndim == 2 and card.shape[1] > 1
        )
        if frames.ndim < 2 or is_one:
            if frames.shape == (0,):
                return []
            if is_one and not card.radar:
                check_shape(frames.shape, card)  # which knows a whole scene
            raise FrameError(
                f"expected frames of {dimensions(card.sent_shape)} along a first axis, got "
                f"{dimensions(frames.shape)}; for a single frame pass frame[None]"
            )
        return self._clip(frames, 0, errors)

    def scan(self, scene: ArrayLike) -> list[SceneObject]:
        """Find the objects in a (height, width) or (channels, height, width) image of any size.

        NaN is no data. A memory map is read a band at a time.
        """
        pixels = as_numbers(scene)
        if pixels.ndim not in (2, 3):
            raise FrameError(f"a scene has two axes, or three; got {dimensions(pixels.shape)}")
        return list(find_objects(self, SceneInMemory(pixels.reshape(frame_shape(pixels.shape)))))

    def stream(self, name: str = "") -> "Stream":
        return Stream(self, name)

    def _clip(self, frames: Array, seq: int, errors: bool) -> list[Decision]:
        state = StreamState("", self.card) if self.card.window > 1 else self._nameless
        return decide(self, frames, [(state, seq, len(frames), now())], errors)


class Stream:
    """One sensor's frames in order, with the same window and events as the server keeps."""

    def __init__(self, scorer: Scorer, name: str) -> None:
        self.events: list[Event] = []  # made by the latest `push` or `extend`
        self._scorer = scorer
        self._state = StreamState(name, scorer.card)

    @property
    def event(self) -> Event | None:
        """The event that the latest push made, if it made one."""
        return self.events[-1] if self.events else None

    @property
    def label(self) -> str | None:
        """The lasting label; None while that is unknown or not yet settled."""
        return self._state.label

    def push(self, frame: ArrayLike, seq: int | None = None, time: float | None = None) -> Decision:
        """Decide on the next frame. A `seq` that skips means loss; one that falls, a restart."""
        return self.extend(as_numbers(frame)[None], seq, time)[0]

    def extend(
        self,
        frames: ArrayLike,
        seq: int | None = None,
        time: float | None = None,
        *,
        errors: bool = False,
    ) -> list[Decision]:
        """Push (N, ...) frames at once, which is faster."""
        frames, state = as_numbers(frames), self._state
        seq = (state.next_seq or 0) if seq is None else seq
        run = (state, seq, len(frames), now() if time is None else time)
        decisions = decide(self._scorer, frames, [run], errors)
        state.arrive(seq, len(frames))
        self.events = state.observe(decisions)
        return decisions
