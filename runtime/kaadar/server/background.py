"""The server's other threads. One that dies makes the server unhealthy, as a restart mends it."""

import logging
import threading
from collections.abc import Callable

log = logging.getLogger(__name__)

JOIN_SECONDS = 20.0  # a thread that is stuck in a disk must not keep the process from ending

failures: list[str] = []  # of this process's threads, whichever part started them


class Background(threading.Thread):
    """Runs `work`, which is to return once `stopping` is set, and not before."""

    def __init__(self, name: str, work: Callable[[threading.Event], object]) -> None:
        super().__init__(name=name, daemon=True)
        self._work, self._stopping = work, threading.Event()
        self.start()

    def run(self) -> None:
        try:
            self._work(self._stopping)
            cause = "its work ended"
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            log.exception("the %s failed", self.name)
        if not self._stopping.is_set():
            failures.append(f"the {self.name} has stopped ({cause}); restart the server")

    def close(self) -> None:
        self._stopping.set()
        self.join(JOIN_SECONDS)
