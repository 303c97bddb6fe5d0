"""Deciding on files as the server would on their frames. `predict` and `eval` share this."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from time import time as now

from kaadar.files.datasets import Chunk, gather
from kaadar.files.layout import Layout
from kaadar.files.scale import warn_of_decibels
from kaadar.model.scorer import Scorer
from kaadar.stream.clock import Clock
from kaadar.stream.deciding import Run, decide
from kaadar.stream.decisions import Decision, Event
from kaadar.stream.state import StreamState

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Played:
    """What a chunk gave. Each recording is a stream of its own, so `seq` counts within it."""

    chunk: Chunk
    decisions: list[Decision]
    events: list[Event]
    clock: Clock


def play(
    scorer: Scorer, chunks: Iterable[Chunk], layout: Layout, errors: bool = False
) -> Iterator[Played]:
    for gathered, frames in gather(warn_of_decibels(chunks, scorer.card.scale)):
        runs: list[Run] = []
        for chunk in gathered:
            if chunk.first == 0:
                stream = StreamState("", scorer.card)
                stream.clock = Clock(scorer.card, layout.rate_of(chunk.file), is_timed=False)
                if mismatch := stream.clock.mismatch:
                    log.warning("%s %s, which cannot be resampled", chunk.source.path, mismatch)
            runs.append((stream, chunk.first, len(chunk.frames), now()))
        decided = iter(decide(scorer, frames, runs, errors))
        for chunk, run in zip(gathered, runs, strict=True):
            decisions = list(islice(decided, len(chunk.frames)))
            yield Played(chunk, decisions, run[0].observe(decisions), run[0].clock)
