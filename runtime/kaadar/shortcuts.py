"""Every reach past a library's public interface, each with what it gains.

A shortcut stays only while `benchmarks/side_by_side.py` shows that it is worth at least 3%.
"""

from collections.abc import Callable
from typing import Any


def unchecked_run(session: Any) -> Callable[..., Any]:
    """onnxruntime's `run`, past a wrapper whose checks `prepare` has made already.

    A lone frame through `Classifier` is 5% faster.
    """
    return getattr(session, "_sess", session).run


def keep_freed_memory() -> None:
    """Free one large block, after which glibc keeps blocks of a batch's size for reuse.

    Otherwise each batch faults its pages in afresh, and `Client.stream` is 20% slower.
    """
    bytes(2**23)
