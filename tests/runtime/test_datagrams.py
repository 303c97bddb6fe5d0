"""Frames from a DCA1000's datagrams, whatever the network does to them."""

import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from captures import datagrams
from kaadar.server.sources.datagrams import Assembler

SIZES = st.sampled_from([512, 1456, 4096, 16_384, 131_072])


def capture(size, frames, seed=0):
    content = np.random.default_rng(seed).bytes(size * frames)
    return [content[at : at + size] for at in range(0, len(content), size)], datagrams(content)


def assembled(size, sent):
    """Each frame's number, with its bytes or None."""
    assembler = Assembler(size)
    for datagram in sent:
        assembler.feed(datagram)
    assembler.give_up(on_all=True)
    return [(seq + at, data) for seq, count, data in assembler.outcomes for at in range(count)]


@given(size=SIZES, seed=st.integers(0, 99), loss=st.sampled_from([0, 0.01, 0.2]))
def test_lost_late_and_repeated_datagrams_cost_only_the_frames_with_holes(size, seed, loss):
    (frames, sent), random = capture(size, 30), np.random.default_rng(seed)
    is_kept = random.random(len(sent)) >= loss
    is_kept[[0, -1]] = True
    kept = np.flatnonzero(is_kept)
    arriving = np.concatenate([kept, random.choice(kept, len(kept) // 20)])
    arriving = arriving[np.argsort(arriving + random.uniform(0, 3, len(arriving)))]
    spoilt = {
        number
        for at in np.flatnonzero(~is_kept)
        for number in range(1456 * at // size, (1456 * at + 1455) // size + 1)
    }
    wanted = [(n, None if n in spoilt else frame) for n, frame in enumerate(frames)]
    assert assembled(size, [sent[at] for at in arriving]) == wanted


@given(size=SIZES, cut=st.integers(1, 3), missed=st.integers(0, 2))
def test_a_restarted_capture_begins_again(size, cut, missed):
    (first, early), (second, late) = capture(size, 40), capture(size, 30, seed=1)
    outcomes = assembled(size, early[:-cut] + late[missed:])
    before, after = outcomes[:-30], outcomes[-30:]
    assert all(data in (None, first[seq]) for seq, data in before)
    assert [seq for seq, _ in before] == list(range(len(before)))
    spoilt = -(-missed * 1456 // size)
    assert after == [(n, None if n < spoilt else frame) for n, frame in enumerate(second)]


def test_a_restart_is_seen_though_every_datagram_comes_twice():
    (first, early), (second, late) = capture(16_384, 5), capture(16_384, 5, seed=1)
    doubled = [each for datagram in early + late for each in (datagram, datagram)]
    assert assembled(16_384, doubled) == [*enumerate(first), *enumerate(second)]


def test_a_restart_whose_beginning_is_lost_is_followed():
    (_, early), (frames, late) = capture(16_384, 100), capture(16_384, 30, seed=1)
    assert assembled(16_384, early + late[50:])[-25:] == list(enumerate(frames))[5:]


@pytest.mark.parametrize(
    "stray",
    [
        [b""],
        [b"junk" * 50],
        [struct.pack("<IQ", 9, 2**40)[:10] + bytes(1456)],
        slice(1),
        slice(11, 23),
    ],
)
def test_strays_and_a_repeated_frame_change_nothing(stray):
    frames, sent = capture(16_384, 8)
    stray = sent[stray] if isinstance(stray, slice) else stray
    assert assembled(16_384, sent[:40] + stray + sent[40:]) == list(enumerate(frames))


def test_joining_late_and_a_long_outage_are_counted_exactly():
    frames, sent = capture(131_072, 60)
    outcomes = assembled(131_072, sent[200:500] + sent[5000:])
    assert outcomes == [(n, frames[n] if n in (3, 4) or n > 55 else None) for n in range(2, 60)]
