"""From overlapping windows to one event for each gesture, as keywords are spotted in speech."""

import math
from collections import deque

from kaadar.model.card import Card
from kaadar.motion.profiles import Array
from kaadar.motion.settings import MOTION
from kaadar.stream.decisions import Decision, Event
from kaadar.stream.movement import Movement
from kaadar.stream.settings import SPOTTING

MOST_STRANGE = 256  # more than one message can hold; nobody need take them


class Trigger:
    """Fires once when windows in a row have shown a gesture. Time counts in the model's frames."""

    def __init__(self, window: int) -> None:
        self._needed, self._refractory = SPOTTING.evidence * window, SPOTTING.refractory * window
        self._label: str | None = None
        self._run, self._evidence, self._since = 0.0, 0.0, math.inf

    def step(self, label: str | None, novelty: float = 1.0, frames: float = 1.0) -> bool:
        """`label` is the gesture that the next window shows, if any, `frames` after the last."""
        self._since += frames
        if label != self._label:
            self._label, self._run, self._evidence = label, 0.0, 0.0
        if label is None or self._since < self._refractory:
            return False
        frames = min(frames, SPOTTING.least_run)  # lost ones are no evidence
        self._run += frames
        self._evidence -= frames * math.log(novelty + 1e-9)
        if self._run < SPOTTING.least_run or self._evidence < self._needed:
            return False
        self._run, self._since = -math.inf, 0.0  # a run that goes on is still the same gesture
        return True


class Spotter:
    """Follows one stream of profiles. It marks decisions as `moving` or `rest`, and adds to these:

    `events` has the gestures, and `strange` the frames around each motion that was no class.
    """

    def __init__(self, card: Card, hold: float) -> None:
        self.events: list[Event] = []
        self.strange: deque[range] = deque(maxlen=MOST_STRANGE)
        self.is_moving = False
        self.card, self._hold = card, hold
        self.restart()

    def restart(self) -> None:
        self._movement, self._trigger = Movement(), Trigger(self.card.window)
        self._seq = -1
        self._ended = -math.inf  # the last frame of the latest gesture
        self._clear = 0  # the first frame that belongs to no earlier gesture, known or not
        self._confidences: list[float] = []
        self._episode: tuple[int, int] | None = None  # the first and the last unexplained frame

    def follow(
        self, decision: Decision, moving: Array, stride: float, rate: float | None, has_paused: bool
    ) -> None:
        """Take in the next decision, with its frame's `moving_bins` and the stream's pace."""
        seq, movement, window = decision.seq, self._movement, self.card.window * stride
        if has_paused or seq <= self._seq:
            self.restart()
            movement = self._movement
        frames, self._seq = (seq - self._seq) / stride, seq
        movement.step(moving, seq, SPOTTING.burst_gap * window)
        if self.card.gestures:
            self._spot(decision, frames, window)
        held = self._hold * (
            stride * self.card.rate
            if self.card.rate
            else min(rate or SPOTTING.usual_rate, SPOTTING.fastest_rate)
        )
        self.is_moving = decision.moving = seq - max(movement.last, self._ended) <= held

    def _spot(self, decision: Decision, frames: float, window: float) -> None:
        seq, movement = decision.seq, self._movement
        is_still = seq - movement.last > window
        if decision.state == "unknown" and is_still:
            decision.state, decision.rest = "known", True
        label = decision.label if decision.label in self.card.gestures else None
        self._confidences = [*self._confidences[-3:], decision.confidence or 0] if label else []
        # Someone who keeps waving passes through every gesture's shape sooner or later.
        is_waving = not is_still and movement.last - movement.began > SPOTTING.waving * window
        if self._trigger.step(label, decision.novelty or 0, frames) and not is_waving:
            self.events.append(self._event(decision, window))
        elif (
            decision.label is None
            and movement.last == seq > self._ended + SPOTTING.refractory * window
        ):
            self._episode = self._episode[0] if self._episode else seq, seq
        if self._episode:
            first, last = self._episode
            if seq - last > SPOTTING.refractory * window or seq - first > SPOTTING.waving * window:
                if last - first >= SPOTTING.least_episode * window:
                    self.strange.append(range(max(first - round(window), self._clear), seq + 1))
                    self._clear = last + 1
                self._episode = None

    def _event(self, decision: Decision, window: float) -> Event:
        seq, movement = decision.seq, self._movement
        end, start = seq - round(MOTION.tail * window), seq - round(window)
        if movement.last > start:
            end = int(movement.last) - 1 if movement.last > seq - window / 2 else end
            start = int(min(movement.began, end))
        start, self._ended, self._episode = int(max(start, self._ended + 1, 0)), end, None
        self._clear = seq
        confidence = sum(self._confidences) / len(self._confidences)
        return Event(
            decision.stream, seq, decision.time, "known", decision.label, None, decision.model,
            start=min(start, end), end=end, confidence=confidence,
        )  # fmt: skip
