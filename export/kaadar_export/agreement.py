"""Checking an exported graph against the PyTorch model, on real frames."""

from dataclasses import dataclass

import numpy as np

from kaadar.frames import Frames
from kaadar.session import INPUT, Session
from kaadar_train.model import Model, Outputs

TOLERANCE = {"float32": 0.01, "int8": 0.15}


@dataclass(frozen=True)
class Agreement:
    frames: int
    same_nearest: int
    difference: float  # the worst, as a share of the reconstruction distance
    tolerance: float

    @property
    def holds(self) -> bool:
        return self.difference <= self.tolerance

    def __str__(self) -> str:
        return (
            f"onnxruntime and PyTorch agree on the class of {self.same_nearest} of {self.frames} "
            f"real frames; distances differ by at most {self.difference:.2%} "
            f"(tolerance {self.tolerance:.0%})"
        )


def compare(model: Model, session: Session, inputs: Frames, precision: str) -> Agreement:
    rows = [session.run(list(Outputs._fields), {INPUT: each[None]}) for each in inputs]
    nearest, novelty, errors, _ = map(np.concatenate, zip(*rows, strict=True))
    wanted = model(inputs)
    same = nearest == wanted.nearest.numpy()
    # Errors far under a threshold decide nothing, so they are measured against the threshold.
    thresholds = np.array([each.threshold for each in model.classes])
    differences = [
        _difference(errors / thresholds, wanted.errors.numpy() / thresholds),
        _difference(novelty[same].clip(max=100), wanted.novelty.numpy()[same].clip(max=100)),
    ]
    return Agreement(len(inputs), int(same.sum()), float(np.max(differences)), TOLERANCE[precision])


def _difference(got: Frames, wanted: Frames) -> float:
    return float(
        np.max(np.abs(np.sqrt(got) - np.sqrt(wanted)) / np.sqrt(wanted.clip(min=1)), initial=0)
    )
