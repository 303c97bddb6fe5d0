"""How long a frame has queued, though the sender's clock is not ours."""

import math

CLOCK_DRIFT = 1e-3  # well above what quartz or a slewing clock does
CLOCK_STEP_SECONDS = 5.0


class AgeMeter:
    def __init__(self) -> None:
        self._least_delay = math.inf
        self._measured = self._fresh = 0.0

    def is_stale(self, sent: float, now: float, max_age: float) -> bool:
        delay = now - sent
        self._least_delay = min(delay, self._least_delay + CLOCK_DRIFT * (now - self._measured))
        if now - self._measured > CLOCK_STEP_SECONDS:
            self._fresh = now  # a pause is no sign of a step
        self._measured = now
        if now - self._fresh > CLOCK_STEP_SECONDS:
            self._least_delay = delay  # nothing fresh for so long: the sender's clock was set back
        stale = delay - self._least_delay > max_age
        if not stale:
            self._fresh = now
        return stale
