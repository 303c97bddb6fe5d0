"""Telling systemd that the server is ready, alive or stopping."""

import os
import socket
import sys
from contextlib import suppress


def notify(state: str) -> None:
    if sys.platform != "win32" and (address := os.environ.get("NOTIFY_SOCKET")):
        if address.startswith("@"):
            address = "\0" + address[1:]
        # A message that cannot go now is lost; the watchdog exists to notice exactly that.
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager, suppress(OSError):
            manager.sendto(state.encode(), socket.MSG_DONTWAIT, address)
