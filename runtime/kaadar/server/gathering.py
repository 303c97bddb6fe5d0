"""Letting the frames of many motion sensors gather, since a batch costs a fraction of lone frames.

A window spans a second or so, and its decision loses nothing by a few milliseconds. No other frame
ever waits.
"""

from kaadar.server.streams import StreamTable

FEWEST_STREAMS = 8  # with fewer, a batch would seldom have a second frame
# A share of the streams' frame period. Senders that wait for each answer then send ever sooner,
# which shortens the wait until it is dropped.
PERIOD_SHARE = 1 / 4
LEAST_SECONDS, MOST_SECONDS = 0.001, 0.01


class Gathering:
    def __init__(self, now: float) -> None:
        self.seconds = 0.0  # from the start of one batch to the start of the next, at least
        self._reviewed, self._received = now, 0

    def review(self, streams: StreamTable, received: int, now: float) -> None:
        """Go by the traffic since the last review. `received` counts all frames so far."""
        active = sum(stream.seen > self._reviewed for stream in streams)
        period = (now - self._reviewed) * active / max(received - self._received, 1)
        seconds = min(PERIOD_SHARE * period, MOST_SECONDS)
        pays = streams.card.window > 1 and active >= FEWEST_STREAMS and seconds >= LEAST_SECONDS
        self.seconds, self._reviewed, self._received = seconds if pays else 0.0, now, received
