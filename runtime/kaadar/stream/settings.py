"""The tuned numbers of windows and events."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class EventSettings:
    # One or two wrong decisions in a row are common, and three are rare.
    least_patience: int = 3
    # Neighbouring windows are near copies, so their lead must be this fraction of a window.
    leads_in_a_window: int = 3
    # A new label needs novelty below 1. The current one is kept until its novelty passes this.
    leaving_novelty: float = 2.0
    # A few poor views in a row are common, so "unknown" takes twice as long to announce.
    unknown_weight: float = 0.5
    # Interpolating more lost frames than this would invent the motion between them.
    most_bridged: int = 2

    def patience(self, window: int) -> int:
        """The lead, in decisions, that a new label needs."""
        return max(self.least_patience, window // self.leads_in_a_window)


EVENTS = EventSettings()
