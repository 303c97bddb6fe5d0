"""Loading a replaced model file in the background, so that serving does not wait for it."""

import logging
import threading
from collections import deque
from pathlib import Path

from kaadar.errors import ModelError
from kaadar.model.scorer import Scorer

log = logging.getLogger(__name__)

CHECK_SECONDS = 0.25


class Reloader:
    """Puts each good new model in `ready`. While the file is bad, `problem` says why."""

    def __init__(self, path: Path) -> None:
        self.ready: deque[Scorer] = deque(maxlen=1)
        self.problem: str | None = None
        self._path = path
        self._asked = threading.Event()
        self._stopping = False
        self._loaded = self._fingerprint()  # before loading, so that no change slips between
        self.ready.append(Scorer(path))
        self._thread = threading.Thread(target=self._watch, name="reloader", daemon=True)
        self._thread.start()

    def ask(self) -> None:
        """Load the file again, whether or not it looks changed."""
        self._asked.set()

    def close(self) -> None:
        self._stopping = True
        self._asked.set()
        self._thread.join()

    def _fingerprint(self) -> tuple[int, ...] | None:
        try:
            stat = self._path.stat()
        except OSError:
            return None
        return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns

    def _watch(self) -> None:
        while not self._stopping:
            if asked := self._asked.wait(CHECK_SECONDS):
                self._asked.clear()
            fingerprint = self._fingerprint()
            if not self._stopping and (asked or fingerprint != self._loaded):
                self._loaded = fingerprint
                self._load()

    def _load(self) -> None:
        try:
            self.ready.append(Scorer(self._path))
            self.problem = None
        except (ModelError, MemoryError) as error:
            self.problem = f"kept the old model: {error}"
            log.error("%s", self.problem)
