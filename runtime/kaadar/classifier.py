"""Frames in, decisions out, with no sockets."""

import hashlib
import math
from collections.abc import Sequence
from pathlib import Path
from time import time as now

import numpy as np
from numpy.typing import ArrayLike

from kaadar.decision import Decision, Event, undecided
from kaadar.errors import FrameError, ModelError
from kaadar.events import EventTracker
from kaadar.frames import NOT_FINITE, Array, Frames, as_numbers, prepare
from kaadar.session import INPUT, open_model, runner
from kaadar.text import dimensions
from kaadar.windows import Window, window_for

# Past a megabyte of input, a batch falls out of the cache and gets slower per frame.
BATCH_VALUES = 2**18
MOST_BATCHED = 64


class Classifier:
    """An exported model. `card` describes it, and `id` names the file's content."""

    def __init__(self, path: str | Path) -> None:
        try:
            content = Path(path).read_bytes()
            session, self.card = open_model(content)
        except OSError as error:
            raise ModelError(f"cannot load {path}: {error.strerror}") from error
        except ModelError as error:
            raise ModelError(f"cannot load {path}: {error}") from error
        self._run_graph = runner(session)
        self.id = hashlib.sha256(content).hexdigest()[:12]
        self._batch = min(max(BATCH_VALUES // math.prod(self.card.input_shape), 1), MOST_BATCHED)

    def classify(self, frames: ArrayLike, *, errors: bool = False) -> list[Decision]:
        """Decide on each of (N, ...) frames; `errors` adds every class's reconstruction error.

        A model with a window takes the frames as one clip, so the first are `filling`. It also
        takes (N, time, channels, height, width), and then gives each clip's last decision.
        """
        frames = as_numbers(frames)
        if frames.ndim == 5 and self.card.window > 1 and frames.shape[1]:
            last = [self.classify(clip[-self.card.window :], errors=errors)[-1] for clip in frames]
            for seq, decision in enumerate(last):
                decision.seq = seq
            return last
        if frames.ndim < 3 and (frames.ndim < 2 or self.card.shape[1] > 1):
            if frames.shape == (0,):
                return []
            raise FrameError(
                f"expected frames of {dimensions(self.card.shape)} along a first axis, got "
                f"{dimensions(frames.shape)}; for a single frame pass frame[None]"
            )
        decisions = undecided("", 0, len(frames), now(), self.id)
        windows = [Window(self.card.window)] * len(frames) if self.card.window > 1 else ()
        self.settle(decisions, frames, windows, errors)
        return decisions

    def stream(self, name: str = "") -> "Stream":
        return Stream(self, name)

    def features(self, inputs: Frames) -> Frames:
        """The feature vectors of inputs that already have the shape (N, *card.input_shape)."""
        return self._run_graph(["features"], {INPUT: inputs}, None)[0]

    def settle(
        self, decisions: list[Decision], frames: Array, windows: Sequence[Window], errors: bool
    ) -> None:
        """Fill in each frame's open decision. `windows` holds each frame's stream's window."""
        if len(decisions) > self._batch:
            for start in range(0, len(decisions), self._batch):
                part = slice(start, start + self._batch)
                self.settle(decisions[part], frames[part], windows[part], errors)
            return
        inputs, spoiled = prepare(frames, self.card)
        if spoiled or windows:
            decisions, inputs = self._select(decisions, inputs, spoiled, windows)
        if decisions:
            self._run(decisions, inputs, errors)

    def _select(
        self,
        decisions: list[Decision],
        frames: Frames,
        spoiled: list[int],
        windows: Sequence[Window],
    ) -> tuple[list[Decision], Frames]:
        """Refuse spoiled frames, and give the decisions that have a whole input, with it."""
        wanted: list[Decision] = []
        gathered: list[Frames] = []
        for index, (decision, frame) in enumerate(zip(decisions, frames, strict=True)):
            if index in spoiled:
                decision.state, decision.reason = "refused", NOT_FINITE
            elif whole := (windows[index].push(frame, decision.seq) if windows else [frame]):
                wanted.append(decision)
                gathered += whole
        inputs = np.concatenate(gathered) if gathered else frames[:0]
        return wanted, inputs.reshape(-1, *self.card.input_shape)

    def _run(self, decisions: list[Decision], inputs: Frames, errors: bool) -> None:
        names = ["nearest", "novelty", "errors"] if errors else ["nearest", "novelty"]
        outputs = self._run_graph(names, {INPUT: inputs}, None)
        classes = self.card.classes
        nearest, novelties = outputs[0].tolist(), outputs[1].tolist()
        for index, decision in enumerate(decisions):
            decision.nearest = classes[nearest[index]]
            decision.novelty = novelty = novelties[index]
            if novelty <= 1:
                decision.state, decision.label = "known", decision.nearest
            else:
                decision.state = "unknown"
        if errors:
            for decision, row in zip(decisions, outputs[2].tolist(), strict=True):
                decision.errors = dict(zip(classes, row, strict=True))


class Stream:
    """One sensor's frames in order, with the same window and events as the server keeps."""

    def __init__(self, classifier: Classifier, name: str) -> None:
        self.events: list[Event] = []  # made by the latest `push` or `extend`
        self._classifier = classifier
        self._name = name
        self._window = window_for(classifier.card)
        self._tracker = EventTracker(classifier.card.patience)
        self._next_seq = 0

    @property
    def event(self) -> Event | None:
        """The event that the latest push made, if it made one."""
        return self.events[-1] if self.events else None

    @property
    def label(self) -> str | None:
        """The stable label; None while that is unknown or not yet settled."""
        return self._tracker.current.label if self._tracker.current else None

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
        frames, classifier = as_numbers(frames), self._classifier
        seq = self._next_seq if seq is None else seq
        time = now() if time is None else time
        decisions = undecided(self._name, seq, len(frames), time, classifier.id)
        windows = [self._window] * len(frames) if self._window else ()
        classifier.settle(decisions, frames, windows, errors)
        self._next_seq = seq + len(frames)
        self.events = self._tracker.observe(decisions)
        return decisions
