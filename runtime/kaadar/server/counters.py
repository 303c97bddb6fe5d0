"""Where every frame went."""

from collections import OrderedDict
from collections.abc import Hashable

import msgspec

REMEMBERED_CONNECTIONS = 16_384


class Outcomes(msgspec.Struct, gc=False):
    decided: int = 0
    refused: int = 0
    shed: int = 0


class Counters(Outcomes):
    """Frames, for which received = decided + refused + shed, and then other things."""

    received: int = 0
    lost: int = 0  # frames that a gap in `seq` shows were never received
    bad_messages: int = 0
    undelivered_answers: int = 0
    events: int = 0
    swaps: int = 0


class Ledger:
    """Outcomes in total and by connection."""

    def __init__(self) -> None:
        self.total = Counters()
        # ZeroMQ does not say when a peer has left, so the least recently active are forgotten.
        self._connections: OrderedDict[Hashable, Outcomes] = OrderedDict()

    def of(self, connection: Hashable) -> Outcomes:
        return self._connections.get(connection) or Outcomes()

    def add(self, connection: Hashable, frames: int, refused: int, shed: int) -> None:
        if connection in self._connections:
            self._connections.move_to_end(connection)
        else:
            self._connections[connection] = Outcomes()
            if len(self._connections) > REMEMBERED_CONNECTIONS:
                self._connections.popitem(last=False)
        self.total.received += frames
        for outcomes in (self._connections[connection], self.total):
            outcomes.decided += frames - refused - shed
            outcomes.refused += refused
            outcomes.shed += shed
