"""Counting the false events that a gallery would raise in a recording of the empty room."""

import logging

import numpy as np

from kaadar.classes.gallery import Gallery
from kaadar.classes.model import Encoder
from kaadar.errors import SettingError
from kaadar.model.frames import Array
from kaadar.motion.recordings import Recording
from kaadar.stream.spotting import Trigger

log = logging.getLogger(__name__)

WINDOWS_AT_ONCE = 256


class Room:
    """Holds every window's errors, so that other thresholds cost next to nothing to try."""

    def __init__(self, recordings: list[Recording], encoder: Encoder, gallery: Gallery) -> None:
        self._window, rate = encoder.intake.window, encoder.intake.rate
        if rate is None:
            raise SettingError(
                "false events an hour need a model that knows its frame rate; train it with --rate"
            )
        self.hours = sum(len(each.profiles) for each in recordings) / rate / 3600
        self._errors = [self._errors_of(each.profiles, encoder, gallery) for each in recordings]

    def events(self, gallery: Gallery) -> int:
        """This counts gestures amid constant motion too, which a server would pass over."""
        names, count = list(gallery.classes), 0
        for errors in self._errors:
            (nearest, novelty), trigger, last = gallery.decide(errors), Trigger(self._window), -1
            for at in np.flatnonzero(novelty <= 1).tolist():
                if at > last + 1:
                    trigger.step(None, frames=at - last - 1)
                label = names[nearest[at]]
                count += trigger.step(label if label in gallery.gestures else None, novelty[at])
                last = at
        return count

    def most_events(self, an_hour: float) -> int:
        """For the expected rate to stay under `an_hour`, one more than are seen must fit."""
        if an_hour * self.hours < 1:
            log.warning(
                "the negatives last %.3g minutes, which is too short to show a rate of %g an hour; "
                "that takes %.3g minutes. The thresholds only keep this recording quiet",
                *(60 * self.hours, an_hour, 60 / an_hour),
            )
        return max(int(an_hour * self.hours) - 1, 0)

    def _errors_of(self, profiles: Array, encoder: Encoder, gallery: Gallery) -> Array:
        windows = np.lib.stride_tricks.sliding_window_view(profiles, self._window, axis=0)
        parts = np.array_split(windows.swapaxes(1, 2), 1 + len(windows) // WINDOWS_AT_ONCE)
        return np.vstack([gallery.errors(encoder(part).features) for part in parts])
