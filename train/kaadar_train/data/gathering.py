"""Gathering the examples of a new model, and working out the frames that it will take."""

import math
from collections import defaultdict

import msgspec

from kaadar.classes.examples import Collector, Examples
from kaadar.classes.labelled import DataSet
from kaadar.errors import DataError
from kaadar.model.card import Intake, Scale
from kaadar.model.frames import implied_scale
from kaadar.text import dimensions, some

Shape = tuple[int, int, int]


def gather(
    data: DataSet, size: tuple[int, ...] | None, window: int, scale: Scale | None
) -> Examples:
    collector, least = Collector(), math.inf
    names: dict[Shape, list[str]] = defaultdict(list)
    not_pictures: set[Shape] = set()
    for labelled in data:
        channels, height, width = labelled.frames.shape[1:]
        shape = (channels, height, width) if size is None else (channels, size[0], size[-1])
        # Until the scale is known, -inf counts as evidence for decibels.
        intake = Intake(shape=shape, window=window, crop=size is not None, scale=scale or "db")
        if labelled.frames.dtype.kind in "if":
            least = min(least, float(labelled.frames.min()))
        names[shape].append(labelled.name)
        if not labelled.is_picture:
            not_pictures.add(shape)
        collector.add(labelled, intake)
    collector.check_any()
    shape, scale = _common_shape(names, not_pictures), scale or implied_scale(least)
    return collector.finish(msgspec.structs.replace(intake, shape=shape, scale=scale))


def _common_shape(names: dict[Shape, list[str]], not_pictures: set[Shape]) -> Shape:
    largest = max(names)
    grey = (1, *largest[1:])
    if largest[0] == 3 and names.keys() == {largest, grey} and grey not in not_pictures:
        return largest  # a few of the colour pictures happen to be grey
    if len(names) > 1:
        counts = (
            f"{dimensions(shape)} in {len(own)} (as {own[0]})" for shape, own in names.items()
        )
        same_channels = len({shape[0] for shape in names}) == 1
        side = min(min(shape[1:]) for shape in names)
        remedy = f"give --size, at most {side}, to crop" if same_channels else "channels must agree"
        raise DataError(f"the frames' sizes differ: {some(counts, most=12)}; {remedy}")
    return largest
