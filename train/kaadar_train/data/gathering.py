"""Gathering the examples of a new model, and working out the frames that it will take."""

import logging
import math
from collections import defaultdict
from itertools import chain

import msgspec

from kaadar.classes.examples import Collector, Examples
from kaadar.classes.labelled import DataSet
from kaadar.classes.motions import MotionCollector
from kaadar.errors import DataError
from kaadar.files.scale import ScaleVote
from kaadar.model.card import Intake, Scale
from kaadar.radar.description import FrontEnd
from kaadar.text import dimensions, some

log = logging.getLogger(__name__)

Shape = tuple[int, int, int]

MOST_PADDING = 8  # times a frame's own side. Past this, the size or the axes are a mistake
# A model pads frames down to this share of its smallest example. Less would cut into the object.
LEAST_SIDE = 0.75
VOTING_FRAMES = 1000


def gather(
    data: DataSet,
    negatives: DataSet | None,
    size: tuple[int, ...] | None,
    window: int,
    scale: Scale | None,
    front_end: FrontEnd | None = None,
    rate: float | None = None,
    motions: MotionCollector | None = None,
) -> Examples:
    """With `motions` to collect them, a window holds profiles."""
    collector, vote, has_complex = motions or Collector(), ScaleVote(), False
    if motions:  # whose profiles depend on the scale from the first frame on
        data, scale = _with_scale(data, scale)
    names: dict[Shape, list[str]] = defaultdict(list)
    not_pictures: set[Shape] = set()
    smallest, largest, padded = (size[0], size[-1]) if size else (0, 0), (0, 0), 0
    for labelled in data:
        channels, height, width = labelled.frames.shape[1:]
        shape = (channels, height, width) if size is None else (channels, size[0], size[-1])
        # Until the scale is known, -inf may be decibels, and complex values are magnitudes.
        has_complex |= (is_complex := labelled.frames.dtype.kind == "c")
        assumed = scale or ("magnitude" if is_complex else "db")
        intake = Intake(shape=shape, window=window, crop=size is not None, scale=assumed)
        rate = (rate or labelled.rate) if window > 1 else None
        largest = max(largest[0], height), max(largest[1], width)
        intake = msgspec.structs.replace(intake, profiled=bool(motions), rate=rate, largest=largest)
        if size is not None:
            smallest = min(smallest[0], height), min(smallest[1], width)
            padded += len(labelled.frames) * (height < shape[1] or width < shape[2])
            least = math.ceil(shape[1] / MOST_PADDING), math.ceil(shape[2] / MOST_PADDING)
            intake = msgspec.structs.replace(intake, least=least)
        vote.add(labelled.frames)
        names[shape].append(labelled.name)
        if not labelled.is_picture:
            not_pictures.add(shape)
        collector.add(labelled, intake)
    collector.check_any()
    if scale is None and vote.scale == "db" and has_complex:
        raise DataError("some frames are complex and others seem to be decibels; say --scale db")
    if scale is None and vote.may_be_i_and_q:
        log.warning("the two channels look like I and Q; if they are, say --axes NQHW")
    shape, scale = _common_shape(names, not_pictures), scale or vote.scale
    intake = msgspec.structs.replace(intake, shape=shape, scale=scale, front_end=front_end)
    if size is not None:
        least = math.ceil(LEAST_SIDE * smallest[0]), math.ceil(LEAST_SIDE * smallest[1])
        intake = msgspec.structs.replace(intake, least=least)
    if padded:
        log.info("padding %d frames that are smaller than %s", padded, dimensions(shape[1:]))
    for labelled in negatives or ():
        collector.add(labelled, intake)
    return collector.finish(intake)


def _with_scale(data: DataSet, scale: Scale | None) -> tuple[DataSet, Scale]:
    """The same data, and its scale as its first frames show it."""
    vote, recordings, first = ScaleVote(), iter(data), []
    while scale is None and vote.frames < VOTING_FRAMES and (labelled := next(recordings, None)):
        vote.add(labelled.frames)
        first.append(labelled)
    return chain(first, recordings), scale or vote.scale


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
        remedy = "give a --size that holds the object, to which all are cropped or padded"
        remedy = remedy if same_channels else "channels must agree"
        raise DataError(f"the frames' sizes differ: {some(counts, most=4)}; {remedy}")
    return largest
