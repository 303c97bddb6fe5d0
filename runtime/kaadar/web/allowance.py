"""A limit on how often something may happen."""

from time import monotonic


class Allowance:
    """A token bucket: `burst` at once, and then `a_second`."""

    def __init__(self, a_second: float, burst: float) -> None:
        self._a_second, self._burst = a_second, burst
        self._left, self._counted = burst, monotonic()

    @property
    def is_spent(self) -> bool:
        now = monotonic()
        self._left = min(self._left + (now - self._counted) * self._a_second, self._burst)
        self._counted = now
        return self._left < 1

    def spend(self) -> bool:
        """Take one, if there is one left."""
        if self.is_spent:
            return False
        self._left -= 1
        return True
