"""Checking a graph against the model that it was built from, before it is written."""

from dataclasses import dataclass

import numpy as np

from kaadar.classes.gallery import Outputs
from kaadar.classes.model import Encoder, Model
from kaadar.model.card import NO_OBJECT, Precision
from kaadar.model.frames import Array, Frames
from kaadar.model.session import INPUT, Session

# Rounding moves a distance by less than this, and a fault in the graph by far more.
TOLERANCE = {"float32": 0.01, "int8": 0.15}


@dataclass(frozen=True)
class Agreement:
    frames: int
    same_nearest: int
    difference: float  # the worst, as a share of the reconstruction distance
    tolerance: float
    ties: int = 0  # frames so near to two classes that a difference within the tolerance decides
    blanks_passed: int = 0  # inputs that show no object, and that the graph does not mark so

    @property
    def holds(self) -> bool:
        every_class_agrees = self.same_nearest + self.ties == self.frames
        return every_class_agrees and self.difference <= self.tolerance and not self.blanks_passed

    def __str__(self) -> str:
        ties = f" ({self.ties} more are near ties)" if self.ties else ""
        blanks = (
            f"; {self.blanks_passed} blank frames pass for objects" if self.blanks_passed else ""
        )
        return (
            f"the graph and the model agree on the class of {self.same_nearest} of {self.frames} "
            f"frames{ties}; distances differ by at most {self.difference:.2%} "
            f"(tolerance {self.tolerance:.0%}){blanks}"
        )


def compare(
    model: Model[Encoder], session: Session, inputs: Frames, precision: Precision
) -> Agreement:
    got, wanted = _run(session, inputs), model.judge(inputs)
    same = got.nearest == wanted.nearest
    ties = ~same & (got.nearest == got.errors.argmin(axis=1))
    # Errors far under a threshold decide nothing, so they are measured against the threshold.
    thresholds = np.array(list(model.gallery.thresholds.values()))
    differences = [
        _difference(got.errors / thresholds, wanted.errors / thresholds),
        _difference(*(each.novelty[same].clip(max=NO_OBJECT) for each in (got, wanted))),
    ]
    return Agreement(
        frames=len(inputs),
        same_nearest=int(same.sum()),
        difference=float(np.max(differences)),
        tolerance=TOLERANCE[precision],
        ties=int(ties.sum()),
        blanks_passed=_blanks_passed(model, session, inputs[0]),
    )


def _blanks_passed(model: Model[Encoder], session: Session, sample: Frames) -> int:
    """Real frames never meet the guard, so these try it: zeros, a constant, and the wrong sign."""
    blanks = np.stack([0 * sample, np.ones_like(sample), -np.abs(sample)])
    guarded = model.judge(blanks).novelty == NO_OBJECT
    return int(np.sum(_run(session, blanks).novelty[guarded] != NO_OBJECT))


def _run(session: Session, inputs: Frames) -> Outputs:
    rows = [session.run(None, {INPUT: each[None]}) for each in inputs]
    return Outputs(*map(np.concatenate, zip(*rows, strict=True)))


def _difference(got: Array, wanted: Array) -> float:
    gaps = np.abs(np.sqrt(got) - np.sqrt(wanted)) / np.sqrt(wanted.clip(min=1))
    return float(np.max(gaps, initial=0))
