"""Where every frame went."""

from collections import OrderedDict

from kaadar.server.arrivals import Peer
from kaadar.wire.status import Counters, Outcomes

REMEMBERED_PEERS = 16_384


class Ledger:
    """Outcomes in total and by peer."""

    def __init__(self) -> None:
        self.total = Counters()
        # ZeroMQ does not say which peer has left, so the least recently active are forgotten.
        self._peers: OrderedDict[Peer, Outcomes] = OrderedDict()

    def of(self, peer: Peer) -> Outcomes:
        return self._peers.get(peer) or Outcomes()

    def add(self, peer: Peer, decided: int, refused: int, shed: int, is_new: bool = True) -> None:
        """The outcomes of resent frames count for the connection alone."""
        if peer in self._peers:
            self._peers.move_to_end(peer)
        else:
            self._peers[peer] = Outcomes()
            if len(self._peers) > REMEMBERED_PEERS:
                self._peers.popitem(last=False)
        for outcomes in (self._peers[peer], self.total) if is_new else (self._peers[peer],):
            outcomes.decided += decided
            outcomes.refused += refused
            outcomes.shed += shed
