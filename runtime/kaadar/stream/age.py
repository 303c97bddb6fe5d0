"""How long a frame has queued, though the sender's clock is not ours."""

import math
from dataclasses import dataclass

CLOCK_DRIFT = 5e-4  # the fastest that NTP slews a clock, and five times what quartz drifts
# A queue grows or drains, but the delay after a step of the clock stays level. For this long, and
# this many frames, it must stay so.
LEVEL_SECONDS, LEVEL_FRAMES = 5.0, 3


@dataclass(slots=True)
class _Jump:
    """A sudden rise in the delay, which may prove to be a step of the sender's clock."""

    size: float
    delay: float
    began: float
    frames: int = 0


class AgeMeter:
    """A frame's age is its delay beyond the least that its stream has lately had."""

    def __init__(self) -> None:
        self._least_delay = math.inf
        self._last: tuple[float, float] | None = None  # when a frame was sent, and when it came
        self._jump: _Jump | None = None

    def is_stale(self, sent: float, now: float, max_age: float) -> bool:
        delay = now - sent
        if self._last is not None:
            last_sent, last_came = self._last
            self._least_delay += CLOCK_DRIFT * (now - last_came)
            rise = delay - (last_came - last_sent)
            if last_sent - sent > max_age:  # no queue makes time run backwards
                self._least_delay, self._jump = self._least_delay + rise, None
            else:
                self._follow(rise, delay, now, slack=max_age / 2)
        self._last, self._least_delay = (sent, now), min(self._least_delay, delay)
        return delay - self._least_delay > max_age and not is_coarse(sent, max_age)

    def _follow(self, rise: float, delay: float, now: float, slack: float) -> None:
        """Take a jump for a step of the clock once the delay has stayed level after it."""
        jump = self._jump
        if jump is None or abs(delay - jump.delay) > slack / 2:
            jump = self._jump = _Jump(rise, delay, now) if rise > slack else None
        if jump is not None:
            jump.frames += 1
            if now - jump.began >= LEVEL_SECONDS and jump.frames >= LEVEL_FRAMES:
                self._least_delay, self._jump = self._least_delay + jump.size, None


def is_coarse(time: float, max_age: float) -> bool:
    """Whether this may be a float32 whose steps hide the age; a Unix time's are 128 s."""
    mantissa, exponent = math.frexp(time)
    return (mantissa * 2**24).is_integer() and math.ldexp(1, exponent - 24) > max_age / 4
