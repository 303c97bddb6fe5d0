"""One stream as the page follows it: its latest frames, and how well each class fits them."""

import bisect
from collections import deque
from collections.abc import Iterator
from itertools import groupby, islice
from typing import Any

import numpy as np

from kaadar.errors import FrameError
from kaadar.model.card import Card
from kaadar.model.frames import Array, prepare
from kaadar.model.scorer import Scorer
from kaadar.motion.settings import MOTION
from kaadar.radar.maps import form_maps
from kaadar.stream.deciding import decide
from kaadar.stream.decisions import Decision
from kaadar.stream.settings import SPOTTING
from kaadar.stream.state import WINDOW_DEPENDS_ON, StreamState
from kaadar.web import pictures
from kaadar.web.messages import Frames, Passage
from kaadar.web.settings import PAGE


class Scope:
    """`rows` are the latest frames as the model takes them, and `seqs` their numbers."""

    def __init__(self, name: str, card: Card) -> None:
        self.name, self.card, self.is_silent = name, card, False
        self.rows: list[Array] = []
        self.seqs: list[int] = []
        self._state, self._count = StreamState(name, card), 0
        self._doppler: deque[Array] = deque(maxlen=PAGE.strip_frames)
        self._latest: tuple[Array, Decision] | None = None
        self._scores: dict[str, float] = {}
        self._announced: tuple[int, str | None] = (0, None)  # the latest gesture, by frame count

    @property
    def stride(self) -> float:
        return self._state.clock.stride

    def suits(self, card: Card) -> bool:
        return all(getattr(card, name) == getattr(self.card, name) for name in WINDOW_DEPENDS_ON)

    def take(self, passage: Passage, scorer: Scorer, card: Card) -> Array:
        """Give the new rows. `scorer` takes formed maps, where the model's `card` may say raw."""
        self._forget_old_rows()
        self.card, self.is_silent = card, any(event.silent for event in passage.events[-1:])
        self._state.adopt(scorer.card)
        gestures = [event.label for event in passage.events if event.start is not None]
        new, decisions = [np.empty((0, *card.row_shape), np.float32)], iter(passage.decisions)
        for frames in _arrays(passage.frames):
            own = list(islice(decisions, len(frames)))
            kept = [at for at, each in enumerate(own) if each.state not in ("shed", "refused")]
            try:
                if kept:
                    new.append(self._add(frames[kept], [own[at] for at in kept], scorer))
            except FrameError:  # the server has swapped models a moment before the page
                continue
        if gestures:
            self._announced = self._count, gestures[-1]
        return np.concatenate(new)

    def cut(self, start: int, stop: int) -> tuple[Array, int]:
        """The rows from one `seq` to another, as far as they are kept, and the first one's."""
        first, end = (bisect.bisect_left(self.seqs, seq) for seq in (start, stop))
        return np.array(self.rows[first:end]), self.seqs[first] if first < end else start

    def view(self, seen: int | None) -> dict[str, Any]:
        """What to draw, for a browser that has had the first `seen` frames."""
        view: dict[str, Any] = {"name": self.name, "silent": self.is_silent, "count": self._count}
        if self._latest is None or seen == self._count:
            return view
        (frame, decision), clock = self._latest, self._state.clock
        levels = pictures.map_levels(frame, self.card, self.card.kind == "range-doppler")
        view |= {"map": pictures.as_shades(levels), "decision": decision, "rate": clock.rate}
        if self._doppler:
            recent = np.array(self._doppler)
            view["is_whole"] = is_whole = not seen or seen > self._count
            new = recent if is_whole else recent[(seen or 0) - self._count :]
            view["doppler"] = pictures.as_shades(pictures.doppler_levels(new, recent))
        if seen and self._announced[0] > seen:
            view["gesture"] = self._announced[1]
        return view | {"scores": list(self._scores.items())}

    def _add(self, frames: Array, decisions: list[Decision], scorer: Scorer) -> Array:
        card, seqs = self.card, [each.seq for each in decisions]
        maps = form_maps(frames, card.front_end) if card.front_end else frames
        rows = prepare(maps, scorer.card)[0]
        restarts = np.flatnonzero(np.diff([self.seqs[-1] if self.seqs else -1, *seqs]) <= 0)
        if len(restarts):
            self.rows, self.seqs = [], []
        fresh = slice(restarts.max(initial=0), None)
        self.rows += list(rows[fresh])
        self.seqs += seqs[fresh]
        self._count += len(rows)
        if card.kind == "range-doppler":
            self._doppler.extend(pictures.doppler_of(rows[-PAGE.strip_frames :], card))
        # Decisions list no errors unless their sender asked, so the page works those out itself.
        runs = [(self._state, each.seq, 1, each.time) for each in decisions]
        scored = [each for each in decide(scorer, maps, runs, errors=True) if each.errors]
        if scored:
            best = min(scored[-card.window :], key=lambda decision: decision.novelty or 0)
            self._scores = _scores(best, card)
        whole = prepare(maps[-1:], card.as_plain_frames())[0][0]
        self._latest = whole, decisions[-1]
        return rows

    def _forget_old_rows(self) -> None:
        """Enough stay for the longest motion that might yet be put up for review."""
        window, longest = self.card.window, SPOTTING.longest_strange(self.card.window)
        kept = round(MOTION.most_resampled * (longest + window)) if self.card.profiled else window
        del self.rows[:-kept], self.seqs[:-kept]


def _arrays(blocks: list[Frames]) -> Iterator[Array]:
    for (dtype, shape), alike in groupby(blocks, lambda block: (block.dtype, block.shape)):
        yield np.frombuffer(b"".join(block.data for block in alike), dtype).reshape(-1, *shape)


def _scores(decision: Decision, card: Card) -> dict[str, float]:
    """Each threshold over its error, so that 1 is enough. None outscores the nearest class."""
    best = 1 / max(decision.novelty or 0, 1e-6)
    errors = zip((decision.errors or {}).items(), card.thresholds, strict=True)
    return {name: min(most / max(error, 1e-9), best) for (name, error), most in errors}
