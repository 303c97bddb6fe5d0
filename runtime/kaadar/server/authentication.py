"""Checking clients' keys, as the handler that ZeroMQ asks during each handshake (RFC 27)."""

import logging
import threading
from pathlib import Path

import zmq
from zmq.utils import z85

from kaadar.errors import SettingError
from kaadar.server.background import Background
from kaadar.wire.keys import read_public
from kaadar.wire.link import Socket

log = logging.getLogger(__name__)

WAKE_MS = 200
ALLOWED, TRY_AGAIN, DENIED = b"200", b"300", b"400"
# Any other failure to read, such as for want of descriptors, may have passed by the next try.
_LASTING = (FileNotFoundError, NotADirectoryError, PermissionError)


class Authenticator:
    """Start this before binding: until then CURVE lets everyone in.

    The folder is read at each handshake, so that keys come and go without a restart.
    """

    def __init__(self, context: "zmq.Context[Socket]", folder: Path) -> None:
        if not folder.is_dir():
            raise SettingError(f"--allow needs a folder of .key files, and {folder} is none")
        self._folder = folder
        self._socket = context.socket(zmq.REP)
        self._socket.linger = 0
        self._socket.bind("inproc://zeromq.zap.01")
        self._thread = Background("authenticator", self._answer)

    def close(self) -> None:
        self._thread.close()
        self._socket.close()  # not before: if the thread dies, handshakes must stall and not pass

    def _answer(self, stopping: threading.Event) -> None:
        while not stopping.is_set():
            if self._socket.poll(WAKE_MS):
                version, request, *_, key = self._socket.recv_multipart()
                self._socket.send_multipart([version, request, self._verdict(key), b"", b"", b""])

    def _verdict(self, key: bytes) -> bytes:
        """A client is denied only if the whole folder could be searched for its key."""
        verdict, wanted = DENIED, z85.encode(key)
        try:
            paths = [path for path in self._folder.iterdir() if path.suffix == ".key"]
        except OSError as error:
            log.error("cannot read %s: %s", self._folder, error.strerror)
            return DENIED if isinstance(error, _LASTING) else TRY_AGAIN
        for path in paths:
            try:
                if read_public(path) == wanted:
                    return ALLOWED
            except SettingError as error:
                log.warning("%s", error)
                if isinstance(cause := error.__cause__, OSError) and not isinstance(
                    cause, _LASTING
                ):
                    verdict = TRY_AGAIN
        if verdict == DENIED:
            log.warning("turned away a client whose key is not in %s", self._folder)
        return verdict
