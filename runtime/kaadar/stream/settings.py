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
    # Interpolating more lost frames than this would invent the motion between them.
    most_bridged: int = 2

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


EVENTS = EventSettings()
