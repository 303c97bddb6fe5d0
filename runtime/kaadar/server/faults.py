"""The streams and senders none of whose frames are being decided, for the status."""

from collections.abc import Hashable
from dataclasses import dataclass

FRAMES_IN_A_ROW = 3  # one spoilt frame among good ones is no fault of the stream's
MOST_FOLLOWED = 1024
MOST_LISTED = 10
LISTED_SECONDS = 60.0  # after the last such frame, which outlasts a slow sensor's pauses


@dataclass(slots=True)
class _Fault:
    who: str
    frames: int = 0
    is_listed: bool = False
    cause: str = ""
    seen: float = 0.0


class Faults:
    def __init__(self) -> None:
        self.open: dict[Hashable, _Fault] = {}

    def note(
        self, key: Hashable, who: str, frames: int, cause: str, now: float, is_all: bool
    ) -> None:
        """Note undecided frames. `is_all` says that the stream has had no others."""
        fault = self.open[key] = self.open.pop(key, _Fault(who))  # which moves it to the end
        fault.frames, fault.cause, fault.seen = fault.frames + frames, cause, now
        fault.is_listed |= is_all or fault.frames >= FRAMES_IN_A_ROW
        if len(self.open) > MOST_FOLLOWED:
            del self.open[next(iter(self.open))]

    def clear(self, *keys: Hashable) -> None:
        for key in keys:
            self.open.pop(key, None)

    def problems(self, now: float) -> list[str]:
        self.clear(*(key for key, each in self.open.items() if now - each.seen > LISTED_SECONDS))
        listed = [fault for fault in reversed(self.open.values()) if fault.is_listed]
        lines = [
            f"none of the last {fault.frames} frames of {fault.who} was decided: {fault.cause}"
            for fault in listed[:MOST_LISTED]
        ]
        if (more := len(listed) - MOST_LISTED) > 0:
            lines.append(f"the same goes for {more} more streams or senders")
        return lines
