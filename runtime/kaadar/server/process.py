"""A server in a child process, for the demo and for `kaadar bench`."""

import re
import subprocess
import sys
import threading
from pathlib import Path

from kaadar.errors import KaadarError

ANY_PORT = "tcp://127.0.0.1:*"


class ServerProcess:
    """Runs `kaadar serve`, by default on free loopback ports. Returns once it is listening."""

    def __init__(
        self,
        model: str | Path,
        *options: str | Path,
        frames: str = ANY_PORT,
        decisions: str = ANY_PORT,
    ) -> None:
        command = [sys.executable, "-m", "kaadar", "serve", model, *options]
        self.process = subprocess.Popen(
            [*command, "--frames", frames, "--decisions", decisions],
            stderr=subprocess.PIPE,
            text=True,
        )
        self.log: list[str] = []
        lines = self.process.stderr or ()
        for line in lines:
            self.log.append(line)
            if page := re.search(r"the page is at (.+)", line):
                self.page = page[1]
            if listening := re.search(r"frames on (.+), decisions on (.+)", line):
                self.frames, self.decisions = listening.groups()
                break
        else:
            self.process.communicate()
            raise KaadarError(f"the server did not start: {''.join(self.log).strip()}")
        self._reader = threading.Thread(target=self.log.extend, args=[lines], daemon=True)
        self._reader.start()

    def stop(self) -> int:
        self.process.terminate()
        self._reader.join()
        if self.process.stderr:
            self.process.stderr.close()
        return self.process.wait()

    def __enter__(self) -> "ServerProcess":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
