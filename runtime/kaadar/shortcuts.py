"""Every reach past a library's public interface, each with what it gains.

A shortcut stays only while `benchmarks/side_by_side.py` shows that it is worth at least 3%.
"""

from collections.abc import Callable
from typing import Any

import zmq

# pyzmq's `send`, past a wrapper for socket types that kaadar does not use. Serving is 2 to 4%
# faster, depending on the traffic.
send = zmq.backend.Socket.send


def unchecked_run(session: Any) -> Callable[..., Any]:
    """onnxruntime's `run`, past a wrapper whose checks `prepare` has made already.

    A lone frame through `Classifier` is 3% faster.
    """
    return getattr(session, "_sess", session).run


def keep_freed_memory() -> None:
    """Free one large block, after which glibc keeps blocks of a batch's size for reuse.

    Otherwise each batch faults its pages in afresh, and `Client.stream` is 18% slower.
    """
    bytes(2**23)
