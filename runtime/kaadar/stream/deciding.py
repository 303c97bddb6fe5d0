"""From frames to decisions: prepare them, slide each stream's window, score, and label."""

from collections.abc import Sequence

import numpy as np

from kaadar.model.frames import NOT_FINITE, Array, Frames, prepare
from kaadar.model.scorer import Scorer
from kaadar.stream.decisions import Decision, State
from kaadar.stream.state import StreamState
from kaadar.stream.window import Window

# These are plain tuples, since the server makes one of each for every message.
# Consecutive frames of one stream: the first one's `seq`, their count, and their time.
Run = tuple[StreamState, int, int, float]
# The fields of a decision that follow `stream`, `seq` and `time`.
Verdict = tuple[
    State, str | None, str | None, float | None, str, str | None, dict[str, float] | None
]


def decide(
    scorer: Scorer, frames: Array, runs: Sequence[Run], errors: bool = False
) -> list[list[Decision]]:
    """Each run's decisions. `frames` holds the frames of all the runs, one run after another."""
    places: list[tuple[Window, int]] = []
    if scorer.card.window > 1:
        places = [(stream.window, seq + n) for stream, seq, count, _ in runs for n in range(count)]
    if len(frames) <= scorer.batch:
        verdicts = _judge(scorer, frames, places, errors)
    else:
        verdicts = []
        for start in range(0, len(frames), scorer.batch):
            part = slice(start, start + scorer.batch)
            verdicts += _judge(scorer, frames[part], places[part], errors)
    following = iter(verdicts).__next__
    return [
        # A run of one is by far the commonest, and a comprehension costs as much as its decision.
        [Decision(stream.name, seq, time, *following())]
        if count == 1
        else [Decision(stream.name, n, time, *following()) for n in range(seq, seq + count)]
        for stream, seq, count, time in runs
    ]


def unscored(run: Run, state: State, model: str, reason: str | None = None) -> list[Decision]:
    """The decisions for frames that the model never saw."""
    stream, seq, count, time = run
    verdict = _without_score(state, model, reason)
    return [Decision(stream.name, n, time, *verdict) for n in range(seq, seq + count)]


def _judge(
    scorer: Scorer, frames: Array, places: list[tuple[Window, int]], errors: bool
) -> list[Verdict]:
    """A verdict for each frame of a batch. With a window, `places` says where each belongs."""
    ready, spoiled = prepare(frames, scorer.card)
    if not (spoiled or places):
        return _score(scorer, ready, errors) if len(ready) else []
    verdicts: dict[int, Verdict] = {}
    whole: dict[int, list[Frames]] = {}
    for index, frame in enumerate(ready):
        if index in spoiled:
            verdicts[index] = _without_score("refused", scorer.id, NOT_FINITE)
        elif not places:
            whole[index] = [frame]
        elif window := places[index][0].push(frame, places[index][1]):
            whole[index] = window
        else:
            verdicts[index] = _without_score("filling", scorer.id)
    if whole:
        inputs = np.concatenate([frame for window in whole.values() for frame in window])
        scored = _score(scorer, inputs.reshape(-1, *scorer.card.input_shape), errors)
        verdicts.update(zip(whole, scored, strict=True))
    return [verdicts[index] for index in range(len(ready))]


def _score(scorer: Scorer, inputs: Frames, errors: bool) -> list[Verdict]:
    scores, classes, model = scorer.score(inputs, errors), scorer.card.classes, scorer.id
    rows = scores[2].tolist() if errors else None
    verdicts: list[Verdict] = []
    for index, novelty in zip(scores[0].tolist(), scores[1].tolist()):  # noqa: B905, hot path
        nearest = classes[index]
        by_class = dict(zip(classes, rows[len(verdicts)], strict=True)) if rows else None
        if novelty <= 1:
            verdicts.append(("known", nearest, nearest, novelty, model, None, by_class))
        else:
            verdicts.append(("unknown", None, nearest, novelty, model, None, by_class))
    return verdicts


def _without_score(state: State, model: str, reason: str | None = None) -> Verdict:
    return state, None, None, None, model, reason, None
