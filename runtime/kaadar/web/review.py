"""Recent events and unknowns, kept as examples for someone to name or to dismiss."""

from collections.abc import Collection, Iterator
from itertools import islice
from time import time as now
from typing import Any, NamedTuple

from kaadar.errors import SettingError
from kaadar.motion.settings import MOTION
from kaadar.web.allowance import Allowance
from kaadar.web.examples import Example
from kaadar.web.messages import Passage
from kaadar.web.scope import Scope
from kaadar.web.settings import PAGE


class Sighting(NamedTuple):
    """Frames `start` up to `stop` of a stream, by `seq`."""

    start: int
    stop: int
    label: str | None  # that the server announced
    motion: range | None = None


class Item(NamedTuple):
    example: Example
    label: str | None
    time: float


class Review:
    def __init__(self) -> None:
        self.items: dict[str, Item] = {}  # the oldest first
        self._awaited: dict[str, list[Sighting]] = {}  # by stream: their last frames are to come
        self._unknowns = Allowance(PAGE.unknowns_a_second, PAGE.reviews_shown)
        self._bytes = 0

    def take(self, scope: Scope, passage: Passage) -> None:
        for sighting in [*self._awaited.pop(scope.name, []), *self._sightings(scope, passage)]:
            if (
                scope.seqs
                and sighting.start <= scope.seqs[-1] < sighting.stop - 1
                and not scope.is_silent
            ):
                self._awaited.setdefault(scope.name, []).append(sighting)
            else:
                self._keep(scope, sighting)

    def chosen(self, ids: Collection[str]) -> list[Example]:
        if not ids or any(each not in self.items for each in ids):
            raise SettingError("choose some of the pictures; older ones are no longer kept")
        return [item.example for each, item in self.items.items() if each in ids]

    def forget(self, ids: Collection[str]) -> None:
        for each in self.items.keys() & set(ids):
            self._bytes -= self.items.pop(each).example.rows.nbytes

    def state(self) -> list[dict[str, Any]]:
        """The latest events and the latest unknowns, so that neither crowds out the other."""
        latest = [
            item
            for is_unknown in (False, True)
            for item in islice(
                (
                    each
                    for each in reversed(self.items.values())
                    if (each.label is None) == is_unknown
                ),
                PAGE.reviews_shown,
            )
        ]
        return [
            {"id": example.id, "stream": example.stream, "label": label, "time": time}
            for example, label, time in latest
        ]

    def _sightings(self, scope: Scope, passage: Passage) -> Iterator[Sighting]:
        window = round(scope.card.window * scope.stride)
        # The windows that follow an event's are as like the gesture, and must be learnt with it.
        after = round(MOTION.too_late * window)
        for event in passage.events:
            if event.start is not None and event.end is not None:
                motion = range(event.start - 1, event.end + 2)
                start = min(event.end - window, event.start - after)
                yield Sighting(start, event.seq + after, event.label, motion)
            elif event.label:
                yield Sighting(event.seq + 1 - window, event.seq + 1, event.label)
        for start, stop in passage.strange:
            motion = range(max(start, stop - int(MOTION.longest_single * window)), stop)
            yield Sighting(start, stop, None, motion)
        for each in () if scope.card.gestures else passage.decisions:
            if each.state == "unknown" and each.seq % window == 0 and self._unknowns.spend():
                yield Sighting(each.seq + 1 - window, each.seq + 1, None)

    def _keep(self, scope: Scope, sighting: Sighting) -> None:
        rows, first = scope.cut(sighting.start, sighting.stop)
        if len(rows) < round(scope.card.window * scope.stride):
            return
        motion = sighting.motion and slice(
            max(sighting.motion.start - first, 1), sighting.motion.stop - first
        )
        example = Example(rows, scope.name, scope.stride, motion or None)
        self.items[example.id] = Item(example, sighting.label, now())
        self._bytes += rows.nbytes
        while len(self.items) > PAGE.reviews_kept or self._bytes > PAGE.review_bytes:
            unknown = [each for each, item in self.items.items() if item.label is None]
            is_most = 2 * len(unknown) > len(self.items)
            self.forget([next(each for each in self.items if (each in unknown) == is_most)])
