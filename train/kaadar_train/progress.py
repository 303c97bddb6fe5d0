"""Progress bars for long work."""

from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")


def track(
    items: Iterable[Item], label: str, shown: bool, total: int | None = None
) -> Iterable[Item]:
    """A bar that appears once the work has proved long; in a log it is written seldom."""
    bar = tqdm(items, label, total, disable=not shown, leave=False, delay=1)
    if shown and not bar.fp.isatty():
        bar.mininterval = 10
    return bar
