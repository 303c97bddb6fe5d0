"""Scanning with a model in this process."""

import logging
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from kaadar.model.card import NO_OBJECT
from kaadar.model.frames import Array, Frames
from kaadar.model.scorer import Scorer
from kaadar.scenes.scanning import Scanner, Scene, SceneObject

log = logging.getLogger(__name__)

FEWEST_FLAT = 6  # any scene may have a few, where its ground is very smooth


def find_objects(
    scorer: Scorer, scene: Scene, track: Callable[[range], Iterable[int]] = iter
) -> Iterator[SceneObject]:
    def scores(chips: Frames) -> list[Array]:
        parts = (chips[at : at + scorer.batch] for at in range(0, len(chips), scorer.batch))
        return [np.concatenate(own) for own in zip(*map(scorer.score, parts), strict=True)]

    found = flat = 0
    for finds in filter(None, Scanner(scorer.card, lambda c: scores(c)[1]).scan(scene, track)):
        decided = [each.tolist() for each in scores(np.stack([find.chip for find in finds]))[:3]]
        found, flat = found + len(finds), flat + decided[1].count(NO_OBJECT)
        for find, nearest, novelty, confidence in zip(finds, *decided, strict=True):
            name = scorer.card.classes[nearest]
            label = name if novelty <= 1 else None
            yield SceneObject(find.row, find.column, label, name, novelty, confidence)
    if flat >= FEWEST_FLAT and 2 * flat > found:
        log.warning("most finds are too flat for the model's scale; is the scene in decibels?")
