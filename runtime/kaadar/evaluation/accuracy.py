"""Measuring an exported model on labelled data. This needs NumPy only, so it runs on a device."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from typing import Any

import numpy as np

from kaadar.errors import DataError
from kaadar.evaluation.event_scores import EventScores
from kaadar.evaluation.motions import PlayedMotion, Timeline
from kaadar.evaluation.outcomes import Case, Outcome, vote
from kaadar.evaluation.playback import Played
from kaadar.files.datasets import by_recording
from kaadar.model.card import Card
from kaadar.model.frames import Array
from kaadar.stream.decisions import Decision

PICTURED_BYTES = 8 * 2**20
MOST_TIMELINES = 24


class Evaluation:
    def __init__(self, card: Card) -> None:
        self.card = card
        self.outcomes: list[Outcome] = []
        self.undecided = 0  # refused frames, and clips shorter than the window
        self.events = EventScores(card)
        self.negatives = self.false_alarms = 0  # frames, or windows
        self.timelines: list[Timeline] = []  # around the first mistakes of a model of motion

    def judge_negatives(self, played: Iterable[Played]) -> None:
        # Beside gestures, a state such as an empty room is no false alarm.
        alarming = set(self.card.gestures or self.card.classes)

        def counted(parts: Iterable[Played]) -> Iterator[Played]:
            for part in parts:
                self.negatives += sum(decision.novelty is not None for decision in part.decisions)
                self.false_alarms += sum(decision.label in alarming for decision in part.decisions)
                yield part

        for parts in by_recording(counted(played), lambda part: part.chunk):
            parts = self.events.watch(parts, is_negative=True) if self.card.window > 1 else parts
            deque(self._motions(parts) if self.card.profiled else parts, maxlen=0)
        if not self.negatives:
            raise DataError("none of the negatives is finite and fills a window")

    def judge(self, played: Iterable[Played]) -> Iterator[Case]:
        """Take in the decisions, yielding each case for whoever wants to picture it."""
        for recording in by_recording(played, lambda part: part.chunk):
            parts = self.events.watch(recording)
            cases = self._clips if self.card.window > 1 else self._frames
            for case in self._motions(parts) if self.card.profiled else cases(parts):
                if case is None:
                    self.undecided += 1
                else:
                    self.outcomes.append(case.outcome)
                    yield case

    def _frames(self, parts: Iterable[Played]) -> Iterator[Case | None]:
        for part in parts:
            chunk = part.chunk
            for index, truth in enumerate(chunk.labels):
                if truth is not None:
                    decision = part.decisions[index]
                    outcome = vote(truth, [decision])
                    seq = None if chunk.is_whole_file else decision.seq
                    frames = chunk.frames[index : index + 1]
                    yield Case(outcome, chunk.source.path, seq, frames) if outcome else None

    def _motions(self, parts: Iterable[Played]) -> Iterator[Case | None]:
        motion, take = PlayedMotion(parts, self.card), self.events.takes[-1]
        take.spans = () if take.is_negative else motion.spans(take)
        self.timelines += islice(motion.timelines(take), MOST_TIMELINES - len(self.timelines))
        yield from motion.cases(take)

    def _clips(self, parts: Iterable[Played]) -> Iterator[Case | None]:
        """A labelled run of frames is judged by the windows whose middles lie in it."""
        window, runs = self.card.window, deque[tuple[str | None, int, int]]()  # label, start, stop
        decisions: list[Decision] = []
        recent: deque[Array] = deque()  # only the latest frames are kept, to picture a case by

        def judged(truth: str, start: int, stop: int) -> Case | None:
            first = min(start + window // 2, len(decisions) - 1)
            outcome = vote(truth, decisions[first : max(stop + window // 2, window)])
            middle = (start + stop - window) // 2 - (len(decisions) - len(recent))
            at = max(min(middle, len(recent) - window), 0)
            pictured = np.stack(list(islice(recent, at, at + window)))
            return Case(outcome, file, start, pictured) if outcome else None

        for part in parts:
            file, frames = part.chunk.source.path, part.chunk.frames
            for truth, run in groupby(part.chunk.labels):
                start = stop = runs[-1][2] if runs else 0
                if runs and runs[-1][0] == truth:
                    start = runs.pop()[1]
                runs.append((truth, start, stop + len(list(run))))
            decisions += part.decisions
            recent.extend(frames)
            while len(runs) > 1 and runs[0][2] + window <= len(decisions):
                if (ended := runs.popleft())[0] is not None:
                    yield judged(ended[0], *ended[1:])
            for _ in range(len(recent) - 2 * window - PICTURED_BYTES // frames[0].nbytes):
                recent.popleft()
        yield from (judged(truth, start, stop) for truth, start, stop in runs if truth is not None)

    def summary(self) -> dict[str, Any]:
        """Shares run from 0 to 1, and are None where the data cannot show them."""
        if not self.outcomes and (self.undecided or not self.negatives):
            raise DataError(
                "nothing could be decided: no frame is finite, or no clip fills a window"
            )
        classes = set(self.card.classes)
        known = [outcome for outcome in self.outcomes if outcome.truth in classes]
        unseen = [outcome for outcome in self.outcomes if outcome.truth not in classes]
        by_class = groupby(sorted(self.outcomes, key=lambda v: v.truth), lambda v: v.truth)
        return {
            **_shares(known, seen=True),
            "count": len(self.outcomes),
            "undecided": self.undecided,
            "rejected": _shares(unseen, seen=False)["rejected"],
            "auroc": auroc(novelties(known), novelties(unseen)) if known and unseen else None,
            "negatives": self.negatives,
            "false_alarms": self.false_alarms / self.negatives if self.negatives else None,
            "classes": {name: _shares(list(own), name in classes) for name, own in by_class},
            "events": self.events.summary(),
        }


def _shares(outcomes: list[Outcome], seen: bool) -> dict[str, Any]:
    def share(count: int) -> float | None:
        return count / len(outcomes) if outcomes else None

    accepted = sum(outcome.novelty <= 1 for outcome in outcomes)
    if not seen:
        return {"count": len(outcomes), "rejected": share(len(outcomes) - accepted)}
    right = sum(outcome.label == outcome.truth for outcome in outcomes)
    return {
        "count": len(outcomes),
        "accuracy": share(sum(outcome.nearest == outcome.truth for outcome in outcomes)),
        "accepted": share(accepted),
        "right": share(right),
        "wrong": share(accepted - right),
    }


def novelties(outcomes: Iterable[Outcome]) -> Array:
    return np.array([outcome.novelty for outcome in outcomes])


def auroc(known: Array, unseen: Array) -> float:
    """The chance that an unseen frame is more novel than a known one; a tie counts half."""
    known = np.sort(known)
    below = np.searchsorted(known, unseen, "left") + np.searchsorted(known, unseen, "right")
    return float(below.mean() / (2 * len(known)))
