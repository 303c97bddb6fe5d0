"""Gathering examples for a model that exists."""

from collections.abc import Mapping

from kaadar.classes.examples import Collector, Examples
from kaadar.classes.labelled import DataSet
from kaadar.classes.motions import MotionCollector
from kaadar.errors import DataError
from kaadar.files.scale import ScaleVote
from kaadar.model.card import Intake


def gather_for(data: DataSet, intake: Intake, told: Mapping[str, bool] | None = None) -> Examples:
    """`told` says of some labels whether they are gestures."""
    collector, vote = MotionCollector(told or {}) if intake.profiled else Collector(), ScaleVote()
    for labelled in data:
        collector.add(labelled, intake)
        if not labelled.is_prepared:
            vote.add(labelled.frames)
    if vote.scale == "db" and intake.scale in ("magnitude", "power"):
        raise DataError(f"the frames seem to be decibels, but the model's scale is {intake.scale}")
    return collector.finish(intake)
