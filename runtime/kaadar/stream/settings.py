"""The tuned numbers of windows, events and silence."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class EventSettings:
    # One or two wrong decisions in a row are common, and three are rare.
    least_patience: int = 3
    # Neighbouring windows are near copies, so their lead must be this fraction of a window.
    leads_in_a_window: int = 3
    # A look counts for its nearest class up to this novelty, since good and poor looks alternate.
    near_novelty: float = 2.0
    # Each look counts by its confidence, so a lead may fall short by this much.
    doubt_allowed: float = 0.5
    # A few poor views in a row are common, so "unknown" takes twice as long to announce.
    unknown_weight: float = 0.5
    # Frames that come this late, and later than a window is long, begin a new window.
    pause_seconds: float = 1.0
    # A stream that is this many times as fast as its model is a file that is being replayed.
    replay_speed: float = 10.0

    # A stream is silent after this many of its usual gaps, which allows for jitter, and then
    # these seconds, which allow for a wireless link's hiccup.
    silence_gaps: float = 1.5
    silence_seconds: float = 2.0
    # After a single frame there is no gap to go by, and few sensors are slower than this.
    first_silence_seconds: float = 8.0
    # The usual gap shrinks by this share of the time that passes, so that the pauses between a
    # sensor's bursts are still remembered at the end of a burst.
    pace_decay: float = 0.25

    def patience(self, window: int) -> int:
        """The lead, in decisions, that a new label needs."""
        return max(self.least_patience, window // self.leads_in_a_window)

    def most_bridged(self, window: int) -> int:
        """Interpolating more lost frames than this would invent the motion between them."""
        return max(2, window // 8)


@dataclass(frozen=True, slots=True)
class SpottingSettings:
    """Lengths of time are shares of the window, unless they say otherwise."""

    # The logarithms of successive novelties must add up to this, over at least this many frames.
    # A good fit gets there in a few, and chance fits are brief or poor.
    evidence: float = 0.06
    least_run: int = 2
    # No gesture follows another within this time. A late window of the first would repeat it.
    refractory: float = 3 / 4
    # Motion goes on over a gap of this length, and is mere waving once it has lasted this long.
    burst_gap: float = 1 / 3
    waving: float = 3.0
    # A shorter motion that fits no class is a twitch, and not worth recording.
    least_episode: float = 1 / 8

    # In nepers. A hand that is held still seldom reaches this, and gestures pass 1.4.
    moving_level: float = 1.0
    # The steps of each bin's level at rest: at the first frame, and once it has settled.
    first_pace: float = 1.0
    least_pace: float = 0.01
    # In seconds: long enough to span the pauses of someone who is busy before the sensor.
    hold: float = 3.0
    # Frames a second, for that hold in a model with no rate: until one is measured, and at most.
    usual_rate: float = 30.0
    fastest_rate: float = 100.0

    def longest_strange(self, window: int) -> int:
        """The frames of a motion that fits no class, with a window before it."""
        return round((self.waving + 1) * window) + 2


EVENTS, SPOTTING = EventSettings(), SpottingSettings()
