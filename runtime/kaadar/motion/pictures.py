"""A picture of the repetitions that were found, for a check by eye."""

from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from pathlib import Path

import numpy as np

from kaadar.model.card import Intake
from kaadar.motion.recordings import Recording
from kaadar.motion.settings import profile_bins
from kaadar.plotting import Panel, write_panels

WINDOWS_A_PANEL = 28
MOST_PANELS = 60


def draw_recordings(recordings: Sequence[Recording], intake: Intake, path: Path) -> None:
    """Each class's recordings follow each other, and go on over as many panels as they need."""
    by_label = groupby(recordings, lambda each: next(filter(None, each.labels), ""))
    groups = [list(own) for _, own in by_label][:MOST_PANELS]
    most = MOST_PANELS // len(groups)
    write_panels([panel for own in groups for panel in islice(_panels(own, intake), most)], path)


def speed_axis(intake: Intake) -> tuple[list[float], str]:
    """The value of each bin of a Doppler profile, and their unit."""
    count = profile_bins(intake.shape)[0]
    speeds = intake.radar.speeds if intake.radar else (-(count // 2), (count - 1) // 2)
    return np.linspace(speeds[0], speeds[-1], count).tolist(), "m/s" if intake.radar else "bin"


def _panels(recordings: list[Recording], intake: Intake) -> Iterator[Panel]:
    speeds, unit = speed_axis(intake)
    length, rate = WINDOWS_A_PANEL * intake.window, intake.rate or 1
    values = np.exp(np.concatenate([each.profiles[:, : len(speeds)] for each in recordings]))
    starts = np.cumsum([0, *(len(each.profiles) for each in recordings)])
    title = recordings[0].name + (f" and {len(recordings) - 1} more" if recordings[1:] else "")
    for first in range(0, len(values), length):
        part = values[first : first + length]
        part = np.pad(part, [(0, length - len(part)), (0, 0)], constant_values=np.nan)
        panel = Panel(title, part, speeds, unit, (first / rate, (first + length) / rate))
        for recording, start in zip(recordings, starts, strict=False):
            for _, burst in recording.repetitions:
                panel.mark((start + burst.start) / rate, (start + burst.stop) / rate)
        yield panel.with_time_axis("seconds" if intake.rate else "frames")
