"""All that is remembered about one stream, in the server and outside it."""

from kaadar.model.card import Card
from kaadar.stream.age import AgeMeter
from kaadar.stream.clock import Clock
from kaadar.stream.decisions import Decision, Event
from kaadar.stream.events import EventTracker
from kaadar.stream.settings import SPOTTING
from kaadar.stream.spotting import Spotter
from kaadar.stream.window import Window

# A longer jump in `seq` is a new numbering and not a loss. It would soon overflow the counters.
MAX_GAP = 2**31
RECENT_FRAMES = 1000
WINDOW_DEPENDS_ON = ("shape", "window", "scale", "front_end", "profiled", "rate")


class StreamState:
    """`hold` is how many seconds it counts as moving after the last movement."""

    def __init__(self, name: str, card: Card, hold: float = SPOTTING.hold) -> None:
        self.name = name
        self.frames = self.lost = 0
        self.unknown_share = 0.0  # of about the last RECENT_FRAMES that were classified
        self._classified = 0
        self._card, self._hold = card, hold
        self.restart()

    def restart(self) -> None:
        """Begin again, with an empty window and no lasting label."""
        self.next_seq: int | None = None
        self.tracker = self._new_tracker()
        self.age = AgeMeter()
        self._new_window()

    def adopt(self, card: Card) -> None:
        """Carry on with a new model, keeping whatever still means the same under it."""
        old, self._card = self._card, card
        if any(getattr(card, name) != getattr(old, name) for name in WINDOW_DEPENDS_ON):
            self._new_window()
        elif self.spotter:
            self.spotter.card = card
        tracker = self.tracker
        tracker.patience, tracker.window = card.patience, card.window
        tracker.gestures = card.gestures
        if self.label not in (None, *card.classes) or self.label in card.gestures:
            self.tracker = self._new_tracker()

    @property
    def label(self) -> str | None:
        """The lasting label, or None while that is unknown or not yet settled."""
        return self.tracker.current.label if self.tracker.current else None

    def fall_silent(self, time: float, model: str) -> Event:
        """Give up the lasting label, and make the event that says so."""
        previous, self.tracker = self.label, self._new_tracker()
        seq = (self.next_seq or 1) - 1
        if self.spotter:
            self.spotter.is_moving = False
        return Event(self.name, seq, time, "unknown", None, previous, model, silent=True)

    def arrive(self, seq: int, count: int) -> int:
        """Note that frames have come, and give the number that were lost before them."""
        expected, self.next_seq = self.next_seq, seq + count
        self.frames += count
        if seq == expected or expected is None or not expected < seq < expected + MAX_GAP:
            return 0
        self.lost += seq - expected
        return seq - expected

    def lose(self, seq: int, count: int) -> int:
        """Note that frames will never come, and give their number with any before them."""
        lost = self.arrive(seq, count) + count
        self.frames, self.lost = self.frames - count, self.lost + count
        return lost

    def observe(self, decisions: list[Decision], is_tracked: bool = True) -> list[Event]:
        """Take in the stream's next decisions, and give the events that they make."""
        states = [decision.state for decision in decisions if decision.state != "known"]
        unknown = states.count("unknown")
        if classified := len(decisions) - len(states) + unknown:
            self._classified = min(self._classified + classified, max(RECENT_FRAMES, classified))
            self.unknown_share += (unknown - self.unknown_share * classified) / self._classified
        events = self.tracker.observe(decisions) if is_tracked else []
        if self.spotter and self.spotter.events:
            events = sorted(events + self.spotter.events, key=lambda event: event.seq)
            self.spotter.events = []
        return events

    def _new_window(self) -> None:
        card = self._card
        self.window, self.clock = Window(card), Clock(card)
        self.spotter = Spotter(card, self._hold) if card.profiled else None

    def _new_tracker(self) -> EventTracker:
        return EventTracker(self._card.patience, self._card.window, self._card.gestures)
