"""Loading a replaced model file in the background, so that serving does not wait for it."""

import logging
import math
import threading
from collections import deque
from pathlib import Path
from time import monotonic

from kaadar.errors import ModelError
from kaadar.model.scorer import Scorer
from kaadar.server.background import Background

log = logging.getLogger(__name__)

CHECK_SECONDS = 0.25
# A load can fail for want of memory or descriptors, which looks like a bad file. So every failed
# one is tried again, at doubling intervals up to this.
MOST_RETRY_SECONDS = 4.0


class Reloader:
    """Puts each good new model in `ready`. While the file is bad, `problem` says why."""

    def __init__(self, path: Path) -> None:
        self.ready: deque[Scorer] = deque(maxlen=1)
        self.problem: str | None = None
        self._path = path
        self._due, self._interval = math.inf, CHECK_SECONDS
        self._loaded = self._fingerprint()  # before loading, so that no change slips between
        self.ready.append(Scorer(path))
        self._thread = Background("model loader", self._watch)

    def ask(self) -> None:
        """Load the file again, whether or not it looks changed."""
        self._due = 0.0

    def close(self) -> None:
        self._thread.close()

    def _fingerprint(self) -> tuple[int, ...] | None:
        try:
            stat = self._path.stat()
        except OSError:
            return None
        return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns

    def _watch(self, stopping: threading.Event) -> None:
        while not stopping.wait(CHECK_SECONDS):
            if (fingerprint := self._fingerprint()) != self._loaded:
                self._loaded, self._due, self._interval = fingerprint, 0.0, CHECK_SECONDS
            if monotonic() >= self._due:
                self._due = math.inf
                self._load()

    def _load(self) -> None:
        try:
            self.ready.append(Scorer(self._path))
            self.problem = None
        except (ModelError, MemoryError) as error:
            if (problem := f"kept the old model: {error}") != self.problem:
                log.error("%s", problem)
            self.problem = problem
            self._interval = min(2 * self._interval, MOST_RETRY_SECONDS)
            self._due = min(self._due, monotonic() + self._interval)
