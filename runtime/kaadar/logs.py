"""Logs that no sender can flood or forge."""

import logging
from collections import Counter
from time import monotonic

from kaadar.text import printable

LINES_A_PERIOD = 10
PERIOD_SECONDS = 60.0


class Throttle(logging.Filter):
    """Lets each logging call site write a few lines a minute, and counts the rest."""

    def __init__(self) -> None:
        super().__init__()
        self._period_ends = 0.0
        self._written: Counter[tuple[str, int]] = Counter()
        self._held_back: Counter[tuple[str, int]] = Counter()

    def filter(self, record: logging.LogRecord) -> bool:
        if monotonic() > self._period_ends:
            self._period_ends = monotonic() + PERIOD_SECONDS
            self._written.clear()
        site = (record.pathname, record.lineno)
        if self._written[site] >= LINES_A_PERIOD:
            self._held_back[site] += 1
            return False
        self._written[site] += 1
        held_back = self._held_back.pop(site, 0)
        more = f" (and {held_back} more like this)" if held_back else ""
        record.msg, record.args = printable(record.getMessage()) + more, None
        return True


def log_to_stderr(is_timed: bool = False) -> None:
    """A program that runs until it is stopped says when each thing happened."""
    layout = "%(asctime)s %(levelname)s %(message)s" if is_timed else "%(message)s"
    handler = logging.StreamHandler()
    handler.addFilter(Throttle())
    handler.setFormatter(logging.Formatter(layout))
    logger = logging.getLogger("kaadar")
    logger.handlers, logger.propagate = [handler], False
    logger.setLevel(logging.INFO)
    logging.getLogger("tifffile").setLevel(logging.ERROR)  # it warns of tags that we read ourselves
