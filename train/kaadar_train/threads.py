"""How training uses the processor.

PyTorch splits each operation over its threads and waits for the slowest. kaadar's operations are so
small that this gains little, and takes three times as long once another program wants a core. So
each operation runs on one thread, and a second thread draws the next batch meanwhile. The model
then does not depend on the number of cores either.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import torch
from threadpoolctl import threadpool_limits

Item = TypeVar("Item")


@contextmanager
def one_thread_an_operation() -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1, "blas"):
            yield
    finally:
        torch.set_num_threads(before)


def drawn_ahead(draw: Callable[[], Item], count: int) -> Iterator[Item]:
    """What `count` calls give, each made while the caller works on the one before."""
    with ThreadPoolExecutor(1, initializer=torch.set_num_threads, initargs=(1,)) as pool:
        coming = pool.submit(draw)
        for _ in range(count - 1):
            ready, coming = coming, pool.submit(draw)
            yield ready.result()
        yield coming.result()
