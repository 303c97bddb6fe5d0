"""Measuring an exported model on labelled data. This needs NumPy only, so it runs on a device."""

import statistics
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from kaadar.card import Card
from kaadar.decision import Decision
from kaadar.errors import DataError
from kaadar.files.datasets import Block, by_recording
from kaadar.frames import Array
from kaadar_train.event_scores import EventScores


@dataclass(frozen=True, slots=True)
class Verdict:
    """What the model made of one labelled frame or clip."""

    truth: str
    nearest: str
    novelty: float


@dataclass(frozen=True, slots=True)
class Case:
    verdict: Verdict
    name: str
    frames: Array  # the frame, or the clip's middle window


class Evaluation:
    def __init__(self, card: Card) -> None:
        self.card = card
        self.verdicts: list[Verdict] = []
        self.undecided = 0  # refused frames, and clips shorter than the window
        self.events = EventScores(card)

    def judge(self, played: Iterable[tuple[Block, list[Decision]]]) -> Iterator[Case]:
        """Take in the decisions, yielding each case for whoever wants to picture it."""
        for recording in by_recording(played, lambda pair: pair[0]):
            parts = self.events.watch(recording)
            for case in self._clips(list(parts)) if self.card.window > 1 else self._frames(parts):
                if case is None:
                    self.undecided += 1
                else:
                    self.verdicts.append(case.verdict)
                    yield case

    def _frames(self, parts: Iterable[tuple[Block, list[Decision]]]) -> Iterator[Case | None]:
        for block, decisions in parts:
            for index, (truth, decision) in enumerate(zip(block.labels, decisions, strict=True)):
                if truth is not None:
                    verdict = _vote(truth, [decision])
                    name = block.source.path.name + (f"[{decision.seq}]" * (block.file.rows > 1))
                    yield Case(verdict, name, block.frames[index : index + 1]) if verdict else None

    def _clips(self, parts: list[tuple[Block, list[Decision]]]) -> Iterator[Case | None]:
        """A labelled run of frames is judged by the windows whose middles lie in it."""
        window, start = self.card.window, 0
        frames = np.concatenate([block.frames for block, _ in parts])
        decisions = [decision for _, own in parts for decision in own]
        for truth, run in groupby(label for block, _ in parts for label in block.labels):
            stop = start + len(list(run))
            if truth is not None:
                first = min(start + window // 2, len(decisions) - 1)
                verdict = _vote(truth, decisions[first : max(stop + window // 2, window)])
                middle = min(max((start + stop - window) // 2, 0), len(frames) - window)
                name = parts[0][0].source.path.name
                yield Case(verdict, name, frames[middle : middle + window]) if verdict else None
            start = stop

    def summary(self) -> dict[str, Any]:
        """Shares run from 0 to 1, and are None where the data cannot show them."""
        if not self.verdicts:
            raise DataError(
                "nothing could be decided: no frame is finite, or no clip fills a window"
            )
        classes = set(self.card.classes)
        known = [verdict for verdict in self.verdicts if verdict.truth in classes]
        unseen = [verdict for verdict in self.verdicts if verdict.truth not in classes]
        by_class = groupby(sorted(self.verdicts, key=lambda v: v.truth), lambda v: v.truth)
        return {
            **_shares(known, seen=True),
            "count": len(self.verdicts),
            "undecided": self.undecided,
            "rejected": _shares(unseen, seen=False)["rejected"],
            "auroc": auroc(novelties(known), novelties(unseen)) if known and unseen else None,
            "classes": {name: _shares(list(own), name in classes) for name, own in by_class},
            "events": self.events.summary(),
        }


def _vote(truth: str, decisions: list[Decision]) -> Verdict | None:
    """The class that is nearest most often, with its median novelty."""
    scored = [(d.nearest, d.novelty) for d in decisions if d.nearest and d.novelty is not None]
    if len(scored) < 2:
        return Verdict(truth, *scored[0]) if scored else None
    winner = Counter(nearest for nearest, _ in scored).most_common(1)[0][0]
    return Verdict(
        truth, winner, statistics.median(n for nearest, n in scored if nearest == winner)
    )


def _shares(verdicts: list[Verdict], seen: bool) -> dict[str, Any]:
    def share(count: int) -> float | None:
        return count / len(verdicts) if verdicts else None

    accepted = sum(verdict.novelty <= 1 for verdict in verdicts)
    if not seen:
        return {"count": len(verdicts), "rejected": share(len(verdicts) - accepted)}
    return {
        "count": len(verdicts),
        "accuracy": share(sum(verdict.nearest == verdict.truth for verdict in verdicts)),
        "accepted": share(accepted),
    }


def novelties(verdicts: Iterable[Verdict]) -> Array:
    return np.array([verdict.novelty for verdict in verdicts])


def auroc(known: Array, unseen: Array) -> float:
    """The chance that an unseen frame is more novel than a known one; a tie counts half."""
    known = np.sort(known)
    below = np.searchsorted(known, unseen, "left") + np.searchsorted(known, unseen, "right")
    return float(below.mean() / (2 * len(known)))
