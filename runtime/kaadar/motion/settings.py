"""The tuned numbers of motion. Lengths of time are shares of the window, and levels are nepers."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class MotionSettings:
    # Of a profile. More bins than this resolve nothing that a gesture would repeat.
    most_bins: int = 64
    # Against a frame's moving power. It keeps the logarithm of an empty bin near the others.
    floor: float = 0.01

    # The window to search with before one is known, in seconds or, with no rate, in frames.
    usual_seconds: float = 1.0
    usual_frames: int = 32
    # A window that is off the suggested one by this factor cuts gestures up, or joins them.
    odd_window: float = 2.0

    # A gesture's window ends this long after its motion, which tells a tap from half a double tap.
    tail: float = 1 / 4
    # Windows that end this much too early are rest. So are those this much too late.
    too_early: float = 3 / 16
    too_late: float = 1 / 2
    # Examples are kept with this much before and after them, for slower and shifted views.
    margin: float = 1 / 2
    # Between the examples of a state, and of rest; and the most of those that are kept.
    state_step: float = 1 / 4
    rest_step: float = 1 / 8
    most_rest: int = 3000

    # Quantiles of a recording: each bin's level at rest, its activity at rest, and its peaks.
    bin_quantile: float = 0.35
    rest_quantile: float = 0.2
    peak_quantile: float = 0.98
    # A burst is where activity passes this share of the peaks. A turning hand is still for a
    # moment, so a shorter gap than this does not end it.
    burst_level: float = 0.45
    burst_gap: float = 1 / 5
    # Beside a gesture, activity has fallen to this share of its own peak.
    pause_level: float = 0.7
    # A burst with less than this share of the usual one's activity is the hand getting ready.
    least_mass: float = 0.4
    # A gesture rises this far out of its pauses, is no longer than this, and comes this often.
    least_peak: float = 0.6
    longest_gesture: float = 2.25
    longest_pause: float = 20.0
    # Repetitions of a gesture correlate by 0.4 and more, and chance movements by about 0.1.
    least_likeness: float = 0.25
    # A recording no longer than this is taken to hold one repetition.
    longest_single: float = 3.0

    # Views: the deviations of their contrast, of their level over time, of the still echoes'
    # strength, of each bin, and of their noise; and the most that their noise floor is raised.
    contrast: float = 0.2
    swell: float = 0.25
    still_gain: float = 0.5
    bin_gain: float = 0.15
    grain: float = 0.2
    raised_floor: float = 1.2
    # And of each channel's level. A hand that is held 4 cm to the side changes a beam's by this.
    channel_gain: float = 0.15
    # This share of views has the still echoes of another example too, at this deviation of their
    # level. Otherwise a class is known by who happened to sit behind the hand that day.
    other_rooms: float = 0.4
    room_gain: float = 0.4
    # This share of views comes from every other frame, as a slower stream's windows do.
    coarse_views: float = 0.2
    # A class is fitted on this many views beside its examples, and each held-out one gives these.
    fitted_views: int = 500
    held_views: int = 4
    # For each of its rows, a gesture is fitted against this many of rest, and rest likewise. They
    # are spread over this many times as many of the nearest, since some of those are mislabelled.
    rivals: float = 0.5
    rivals_among: int = 3
    kept_rest: int = 2000  # windows whose features the model keeps, in 200 kB
    # A gesture must fit this many times better than rest. Chance fits hardly beat it.
    rest_margin: float = 1.3
    # A few repetitions from one sitting cannot show how another day's will differ, so a gesture's
    # threshold is at least this. The features are unit vectors, and strangers' errors are near 1.
    least_threshold: float = 0.5

    # A stream within this factor of the model's rate is taken as it is. Views cover far more.
    same_rate: float = 1.15
    # One past this factor is not resampled. It is more likely a file that is being replayed.
    most_resampled: float = 3.0

    def usual_window(self, rate: float | None) -> int:
        """A window's frames before any gesture has been measured."""
        return round(self.usual_seconds * rate) if rate else self.usual_frames


MOTION = MotionSettings()


def profile_bins(shape: tuple[int, int, int]) -> tuple[int, int]:
    """How many Doppler bins, and how many ranges, each channel of a frame is reduced to."""
    return min(shape[2], MOTION.most_bins), min(shape[1], MOTION.most_bins)
