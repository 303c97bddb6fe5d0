"""From a DCA1000 card's datagrams to whole frames, with no I/O and no clock.

A datagram says how many bytes the card sent before it, and that alone places it in a frame. So a
datagram that is lost costs its own frame, and never shifts a later one.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

HEADER_BYTES = 10  # a 32-bit sequence number, then the 48-bit count
PAYLOAD_BYTES = 1456

# A hole is waited for while this much more comes. A switch reorders by a few datagrams at most.
LATE_BYTES = 64 * PAYLOAD_BYTES
# One datagram from far ahead, or from a capture's beginning, may be a stray. This many are not.
CONVINCING = 4
EARLY_BYTES = 4 * PAYLOAD_BYTES
LEAP_BYTES = 2**22


class Outcome(NamedTuple):
    """One whole frame or, with no `data`, some that are lost."""

    seq: int
    frames: int
    data: bytes | None


@dataclass(slots=True)
class _Partial:
    data: bytearray
    missing: int
    offsets: set[int] = field(default_factory=set)


class Assembler:
    """Every frame from the first one seen comes out once, in order, in `outcomes`."""

    def __init__(self, frame_bytes: int) -> None:
        self.frame_bytes = frame_bytes
        self.outcomes: list[Outcome] = []
        self._partials: dict[int, _Partial] = {}
        self._next = 0  # the first frame that is not settled
        self._front: int | None = None  # the count after the furthest datagram
        self._strays: dict[int, bytes] = {}  # the latest datagrams, if they fit nowhere

    @property
    def is_waiting(self) -> bool:
        return bool(self._partials)

    def feed(self, datagram: bytes) -> None:
        if len(datagram) <= HEADER_BYTES:
            return
        count, payload = int.from_bytes(datagram[4:HEADER_BYTES], "little"), datagram[HEADER_BYTES:]
        if self._front is None:
            self._begin(count)
        assert self._front is not None
        if count < self._front + LEAP_BYTES and self._place(count, payload):
            self._strays.clear()
        else:
            self._note_stray(count, payload)

    def give_up(self, on_all: bool) -> None:
        """Stop waiting for the holes that hold whole frames back, or for any."""
        waiting = (n for n, partial in self._partials.items() if on_all or not partial.missing)
        self._settle(max(waiting, default=-1) + 1)

    def _begin(self, count: int) -> None:
        self._front = count if count >= EARLY_BYTES else 0
        self._next = self._front // self.frame_bytes

    def _place(self, count: int, payload: bytes) -> bool:
        """Put a payload into its frames, and say whether any of it was new."""
        size, is_new, stop = self.frame_bytes, False, count + len(payload)
        for number in range(max(count // size, self._next), (stop - 1) // size + 1):
            if (partial := self._partials.get(number)) is None:
                partial = self._partials[number] = _Partial(bytearray(size), size)
            offset = count - number * size
            if offset not in partial.offsets:
                piece, start = payload[max(-offset, 0) : size - offset], max(offset, 0)
                partial.data[start : start + len(piece)] = piece
                partial.offsets.add(offset)
                partial.missing -= len(piece)
                is_new = True
        if is_new:
            self._front = max(self._front or 0, stop)
            self._settle((self._front - LATE_BYTES) // size)
        return is_new

    def _settle(self, stop: int) -> None:
        """Pass on the frames that are ready, and give up on any others before `stop`."""
        while True:
            number, partial = self._next, self._partials.get(self._next)
            if partial is not None and not partial.missing:
                self.outcomes.append(Outcome(number, 1, bytes(partial.data)))
                self._next += 1
            elif number < stop:
                self._next = min([stop, *(later for later in self._partials if later > number)])
                self.outcomes.append(Outcome(number, self._next - number, None))
            else:
                return
            self._partials.pop(number, None)

    def _note_stray(self, count: int, payload: bytes) -> None:
        """One is late, repeated or foreign. A run of them is a long loss or a new capture."""
        assert self._front is not None
        first, last = next(iter(self._strays), count), next(reversed(self._strays), count)
        if abs(count - last) > LATE_BYTES or count < EARLY_BYTES <= first:
            self._strays.clear()
        self._strays[count] = payload
        first = next(iter(self._strays))
        if first > self._front or (first < EARLY_BYTES and self._next):
            is_convincing = len(self._strays) >= CONVINCING
        else:  # a sender may repeat a whole frame, but no more
            is_convincing = len(self._strays) * PAYLOAD_BYTES > self.frame_bytes + LATE_BYTES
        if is_convincing:
            strays, self._strays = sorted(self._strays.items()), {}
            self.give_up(on_all=True)
            if first < self._front:
                self._begin(strays[0][0])
            for stray in strays:
                self._place(*stray)
