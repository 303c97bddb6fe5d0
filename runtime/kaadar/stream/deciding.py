"""From frames to decisions: prepare them, slide each stream's window, score, and label."""

import math
from collections.abc import Iterable, Sequence
from itertools import repeat

import numpy as np

from kaadar.model.frames import NOT_FINITE, Array, Frames, prepare
from kaadar.model.scorer import Scorer
from kaadar.motion.profiles import moving_bins
from kaadar.stream.decisions import Decision, State
from kaadar.stream.state import StreamState

# Consecutive frames of one stream: the first one's `seq`, their count, and their time. It is a
# plain tuple, since the server makes one for every message.
Run = tuple[StreamState, int, int, float]


def decide(
    scorer: Scorer, frames: Array, runs: Sequence[Run], errors: bool = False
) -> list[Decision]:
    """A decision for each frame. `frames` holds the frames of all the runs, one after another."""
    places: Sequence[Run] = runs
    if len(runs) != len(frames):
        places = [(s, n, 1, time) for s, seq, count, time in runs for n in range(seq, seq + count)]
    if len(frames) <= scorer.batch:
        return _decide_batch(scorer, frames, places, errors)
    decisions = []
    for start in range(0, len(frames), scorer.batch):
        part = slice(start, start + scorer.batch)
        decisions += _decide_batch(scorer, frames[part], places[part], errors)
    return decisions


def unscored(run: Run, state: State, model: str, reason: str | None = None) -> list[Decision]:
    """The decisions for frames that the model never saw."""
    stream, seq, count, time = run
    return [
        Decision(stream.name, number, time, state, None, None, None, model, None, reason)
        for number in range(seq, seq + count)
    ]


def _decide_batch(
    scorer: Scorer, frames: Array, places: Sequence[Run], errors: bool
) -> list[Decision]:
    """`places` has a run of one for each frame."""
    card = scorer.card
    ready, spoiled = prepare(frames, card)
    if not (spoiled or card.window > 1):
        return _score(scorer, ready, places, errors) if places else []
    rows = ready.reshape(len(ready), math.prod(ready.shape[1:]))
    inputs = np.empty((len(rows), card.window, rows.shape[1]), np.float32)
    unready: list[Decision | None] = []  # None where the frame ends a whole input
    whole: list[Run] = []
    paces: list[tuple[int, float, float | None, bool]] = []
    for index, place in enumerate(places):
        stream, seq, _, time = place
        if index in spoiled:
            unready += unscored(place, "refused", scorer.id, NOT_FINITE)
            continue
        row = rows[index]
        window: Frames | None = row
        if card.window > 1:
            clock = stream.clock
            if has_paused := clock.follows_pause(seq, time):
                stream.window.clear()
            paces.append((index, clock.stride, clock.rate, has_paused))
            window = stream.window.push(row, seq, clock.stride)
        if window is None:
            unready += unscored(place, "filling", scorer.id)
        else:
            inputs[len(whole)] = window
            whole.append(place)
            unready.append(None)
    inputs = inputs[: len(whole)].reshape(len(whole), *card.input_shape)
    scored = iter(_score(scorer, inputs, whole, errors) if whole else ())
    decisions = [next(scored) if each is None else each for each in unready]
    if card.profiled:
        moving = moving_bins(rows, card.shape)
        for index, stride, rate, has_paused in paces:
            if spotter := places[index][0].spotter:
                spotter.follow(decisions[index], moving[index], stride, rate, has_paused)
    return decisions


def _score(scorer: Scorer, inputs: Frames, places: Sequence[Run], errors: bool) -> list[Decision]:
    scores, classes, model = scorer.score(inputs, errors), scorer.card.classes, scorer.id
    by_class: Iterable[dict[str, float] | None] = repeat(None)
    if errors:
        by_class = [dict(zip(classes, row, strict=True)) for row in scores[-1].tolist()]
    rows = zip(places, scores[0].tolist(), scores[1].tolist(), scores[2].tolist(), by_class)  # noqa: B905
    decisions = [
        Decision(
            s.name, seq, time, "known", classes[at], classes[at], novelty, model, sure, None, each
        )
        if novelty <= 1
        else Decision(
            s.name, seq, time, "unknown", None, classes[at], novelty, model, sure, None, each
        )
        for (s, seq, _, time), at, novelty, sure, each in rows
    ]
    if scorer.has_rest:
        for decision, rest in zip(decisions, scores[3].tolist(), strict=True):
            if decision.label is None and rest <= 1:
                decision.state, decision.rest = "known", True
    return decisions
