"""Every reach past a library's public interface, each with what it gains.

A shortcut stays only while `benchmarks/shortcuts.py` shows that it is worth at least 3%.
"""

from collections.abc import Callable
from typing import Any

import zmq

send = zmq.backend.Socket.send


def unchecked_run(session: Any) -> Callable[..., Any]:
    return getattr(session, "_sess", session).run


def keep_freed_memory() -> None:
    import numpy as np

    np.empty(2**23, np.uint8)
