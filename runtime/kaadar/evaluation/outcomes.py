"""What a model made of one labelled frame, clip or repetition."""

import statistics
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from kaadar.model.frames import Array
from kaadar.stream.decisions import Decision


@dataclass(frozen=True, slots=True)
class Outcome:
    truth: str
    nearest: str
    novelty: float
    confidence: float

    @property
    def label(self) -> str | None:
        return self.nearest if self.novelty <= 1 else None


@dataclass(frozen=True, slots=True)
class Case:
    """An outcome with what it takes to picture it."""

    outcome: Outcome
    file: Path
    seq: int | None  # where in the file it begins; None if the file is one frame
    frames: Array  # the frame, or one window; for a model of profiles, those

    @property
    def name(self) -> str:
        return self.file.name + ("" if self.seq is None else f"[{self.seq}]")


def vote(truth: str, decisions: list[Decision]) -> Outcome | None:
    """The class that is nearest most often, with its median novelty and confidence."""
    scored = [(d.nearest, d.novelty or 0.0, d.confidence or 0.0) for d in decisions if d.nearest]
    if len(scored) < 2:
        return Outcome(truth, *scored[0]) if scored else None
    winner = Counter(nearest for nearest, *_ in scored).most_common(1)[0][0]
    scores = zip(*(own for nearest, *own in scored if nearest == winner), strict=True)
    return Outcome(truth, winner, *map(statistics.median, scores))
