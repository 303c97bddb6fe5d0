"""A simulated hand's performances, and the events that a model makes of them."""

import numpy as np

from kaadar_train.hand import RATE, Hand


def performance(*names, pause=1.5, seed=7):
    """The frames, and each gesture's span."""
    hand, parts = Hand(seed), []
    for name in names:
        parts += [hand.rest(pause if parts else 1.5), hand.perform(name)]
    ends = np.cumsum([len(part) for part in parts]).reshape(-1, 2)
    return np.concatenate([*parts, hand.rest(1.5)]), ends.tolist()


def events_of(spotter, frames, seqs=None, rate=RATE):
    stream, events = spotter.stream(), []
    for seq, frame in zip(range(len(frames)) if seqs is None else seqs, frames, strict=True):
        stream.push(frame, int(seq), 1000 + seq / rate)
        events += stream.events
    return events
