"""From recordings of motion to examples: a window for each repetition, for states, and for rest."""

import logging
import math
from collections import Counter
from collections.abc import Collection, Mapping

import numpy as np

from kaadar.classes.examples import Examples, evenly, frames_of
from kaadar.classes.labelled import NO_CLASS, NO_LABEL, LabelledFrames, check_size
from kaadar.errors import DataError, SettingError
from kaadar.files.labels import class_name
from kaadar.model.card import Intake
from kaadar.model.frames import Array
from kaadar.motion.profiles import stride_for
from kaadar.motion.recordings import Recording, mark_repetitions, suggest_window
from kaadar.motion.settings import MOTION
from kaadar.text import some

log = logging.getLogger(__name__)

MOST_LISTED = 12  # recordings; of more, each class's repetitions are summed


class MotionCollector:
    """Keeps whole recordings, which are small as profiles, until all of them can be judged."""

    def __init__(self, told: Mapping[str, bool]) -> None:
        self._told = {NO_CLASS: False, NO_LABEL: False, **told}
        self._recordings: list[Recording] = []
        self._bytes = 0

    def add(self, labelled: LabelledFrames, intake: Intake) -> None:
        profiles = frames_of(labelled, intake).reshape(len(labelled.frames), -1)
        recording = Recording(labelled.name, profiles, labelled.labels, labelled.group)
        if (stride := stride_for(labelled.rate, intake.rate)) != 1:
            log.info("resampling %s from %.3g frames a second", labelled.name, labelled.rate)
            recording = recording.at_stride(stride)
        if (frames := len(recording.labels)) < intake.window:
            raise DataError(
                f"{labelled.name} has {frames} frames, fewer than the window's {intake.window}"
            )
        self._bytes += round(
            recording.profiles.nbytes * (1 + 2 * MOTION.margin) / MOTION.state_step
        )
        check_size(self._bytes)
        self._recordings.append(recording)

    def check_any(self) -> None:
        if not any(label is not None for each in self._recordings for label in set(each.labels)):
            raise DataError("there are no labelled frames")

    def finish(self, intake: Intake) -> Examples:
        self.check_any()
        recordings, window = self._recordings, intake.window
        gestures = mark_repetitions(recordings, intake.shape, window, self._told)
        if strays := [each.name for each in recordings if each.is_stray]:
            log.warning("left out, since its motions are unlike its gesture: %s", some(strays))
        cuts = [(r, label, stop) for r in recordings for label, stop in _stops(r, gestures, window)]
        labels = np.array([label for _, label, _ in cuts])
        if barren := gestures - set(labels):
            raise DataError(
                f"found no repetition of {some(sorted(barren))}; repeat a gesture with pauses of "
                "a second or more, and keep Doppler along the last axis with zero in the middle"
            )
        is_kept = labels != NO_CLASS
        is_kept[evenly(np.flatnonzero(~is_kept), MOTION.most_rest)] = True
        cuts = [cut for cut, keep in zip(cuts, is_kept, strict=True) if keep]
        surrounds = np.stack([surround(each.profiles, stop, window) for each, _, stop in cuts])
        numbers: dict[object, int] = {}
        owners = (each if each.group is None else each.group for each, *_ in cuts)
        groups = np.array([numbers.setdefault(owner, len(numbers)) for owner in owners])
        surrounds, labels = surrounds[:, :, None, None], labels[is_kept]
        return Examples(intake, surrounds, labels, groups, frozenset(gestures), recordings)


def surround(profiles: Array, stop: int, window: int) -> Array:
    """The window that ends before `stop`, with its margins. At its ends a recording turns."""
    margin, period = math.ceil(MOTION.margin * window), max(2 * len(profiles) - 2, 1)
    numbers = np.arange(stop - window - margin, stop + margin) % period
    return profiles[np.minimum(numbers, period - numbers)]


def told(gestures: Collection[str], states: Collection[str]) -> dict[str, bool]:
    """Of the classes that the user has named, whether each is a gesture."""
    gestures, states = ([own] if isinstance(own, str) else own for own in (gestures, states))
    if both := sorted({*gestures} & {*states}):
        raise SettingError(f"{some(both)} cannot be both a gesture and a state")
    return {class_name(name): name in gestures for name in (*gestures, *states)}


def check_told(named: Collection[str], examples: Examples) -> None:
    if strangers := sorted(set(named) - set(examples.labels)):
        raise SettingError(
            f"--gesture and --state name classes, but the data has no {some(strangers)}"
        )
    if named and not examples.intake.profiled:
        raise SettingError("--gesture and --state are for a model of Doppler maps with a --window")


def warn_of_odd_window(examples: Examples) -> None:
    intake, labels = examples.intake, {NO_CLASS, NO_LABEL}
    named = [each for each in examples.recordings if labels.isdisjoint(each.labels)]
    window, _ = suggest_window(named, intake.shape, intake.rate) or (intake.window, None)
    if not 1 / MOTION.odd_window <= intake.window / window <= MOTION.odd_window:
        log.warning(
            "a window of %d frames does not suit the gestures in these recordings, so they may be "
            "missed or taken for states; try --window %d",
            *(intake.window, window),
        )


def describe_motions(examples: Examples) -> None:
    """Say what each class was taken for, and how many repetitions each recording holds."""
    if not examples.intake.profiled:
        return
    names = [name for name in examples.by_class() if name not in (NO_CLASS, NO_LABEL)]
    for are_gestures, meaning, option in (
        (True, "gestures, with one event for each repetition", "--state"),
        (False, "lasting states", "--gesture"),
    ):
        if own := [name for name in names if (name in examples.gestures) == are_gestures]:
            log.info("taken for %s: %s (%s NAME overrules that)", meaning, some(own, 100), option)
    holding = [each for each in examples.recordings if examples.gestures & set(each.labels)]
    if len(holding) <= MOST_LISTED:
        lines = [f"{len(each.repetitions)} in {each.name}" for each in holding]
    else:
        counts = Counter(label for each in holding for label, _ in each.repetitions)
        lines = [f"{count} of {label}" for label, count in counts.items()]
        lines += [f"{len(r.repetitions)} in {r.name}" for r in holding if len(r.repetitions) != 1]
    if lines:
        log.info("repetitions found: %s", some(lines, 100))


def _stops(recording: Recording, gestures: set[str], window: int) -> list[tuple[str, int]]:
    """The label of each example, and the first frame after its window."""
    length, tail = len(recording.labels), round(MOTION.tail * window)
    stops = [(label, min(burst.stop + tail, length)) for label, burst in recording.repetitions]
    is_rest = np.zeros(length + 1, bool)
    for label, start, stop in recording.runs():
        if label in gestures or label == NO_CLASS or (label is None and recording.repetitions):
            is_rest[start + window // 2 : stop + 1 + window // 2] = True
        elif label is not None:
            # A short run gets one window around its middle, and a long one a row of them.
            spare = stop - start - window
            count = 1 + max(math.ceil(spare / (MOTION.state_step * window)), 0)
            offsets = np.linspace(0, spare, count) if count > 1 else [spare / 2]
            stops += [(label, int(start + window + offset)) for offset in offsets]
    early, late = (round(share * window) for share in (MOTION.too_early, MOTION.too_late))
    for _, stop in stops[: len(recording.repetitions)]:
        is_rest[max(stop - early + 1, 0) : stop + late] = False
    # Counted back from the last moment before a gesture is due, since that is the hardest case.
    edges = np.flatnonzero(np.diff(is_rest, prepend=False, append=False)).reshape(-1, 2)
    step = max(round(MOTION.rest_step * window), 1)
    rest = sorted(stop for first, end in edges for stop in range(end - 1, first - 1, -step))
    return stops + [(NO_CLASS, stop) for stop in rest]
