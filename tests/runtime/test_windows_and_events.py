import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kaadar import Decision
from kaadar.model.card import Intake
from kaadar.stream.clock import Clock
from kaadar.stream.events import EventTracker
from kaadar.stream.window import Window


def last_window(seqs, length=4, stride=1.0):
    window = Window(Intake(shape=(1, 1, 1), window=length, profiled=True, rate=30))
    whole = [window.push(np.full(2, seq, np.float32), seq, stride) for seq in seqs][-1]
    return None if whole is None else whole[:, 0].tolist()


def test_a_window_fills_and_then_slides():
    assert last_window([5, 6, 7]) is None
    assert last_window([5, 6, 7, 8, 9]) == [6, 7, 8, 9]


def test_a_lost_frame_or_two_are_interpolated():
    assert last_window([0, 1, 3]) == [0, 1, 2, 3]
    assert last_window([0, 3]) == pytest.approx([0, 1, 2, 3])


@pytest.mark.parametrize("seq", [7, 3, 0])
def test_a_long_gap_or_a_lower_seq_restarts(seq):
    assert last_window([0, 1, 2, 3, seq]) is None


@given(st.integers(2, 70), st.floats(1 / 3, 3), st.integers(250, 1500))
def test_a_window_ends_with_the_newest_frame_at_any_stride(length, stride, frames):
    wanted = frames - 1 - stride * np.arange(length)[::-1]
    assert last_window(range(frames), length, stride) == pytest.approx(wanted, abs=1e-3)


def timed(times, rate=30):
    """A clock after frames at these times, and the frames that followed a pause."""
    clock = Clock(Intake(shape=(1, 1, 1), window=24, profiled=True, rate=rate))
    return clock, [seq for seq, time in enumerate(times) if clock.follows_pause(seq, time)]


@pytest.mark.parametrize(
    ("rate", "stride", "is_named"),
    [
        (30, 1, False),
        (32, 1, False),
        (15, 0.5, False),
        (60, 2, False),
        (5, 1, True),
        (120, 1, True),
        (9000, 1, False),
    ],
)
def test_a_streams_rate_is_resampled_or_named_unless_it_is_a_replay(rate, stride, is_named):
    in_pairs = np.arange(40) // 2 * 2 / rate + 1.8e9
    clock, pauses = timed(in_pairs)
    assert (clock.stride, bool(clock.mismatch), pauses) == (
        pytest.approx(stride, 0.01),
        is_named,
        [],
    )


def test_a_pause_is_told_from_a_stall_a_batch_and_a_coarse_time():
    steady = 1.8e9 + 0.1 + np.arange(200) / 30
    for rate in (30, None):
        assert timed(steady + 3 * (np.arange(200) >= 90), rate)[1] == [90]
    clock, pauses = timed(steady + 0.4 * (np.arange(200) >= 195))
    assert (clock.stride, pauses) == (1, [])
    assert timed(steady[np.arange(200) // 64 * 64])[1] == []
    assert timed((1.8e9 + np.arange(9000) / 30).astype(np.float32).tolist())[1] == []


def announced(script, seqs=None, unknown_novelty=5.0):
    """A capital is a known class; a small letter is unknown, with that class nearest."""
    decisions = [
        Decision("s", seq, 0.0, "known", letter, letter, 0.5, "m")
        if letter.isupper()
        else Decision("s", seq, 0.0, "unknown", None, letter.upper(), unknown_novelty, "m")
        for seq, letter in zip(seqs or itertools.count(), script, strict=False)
    ]
    return [(event.seq, event.label) for event in EventTracker(3).observe(decisions)]


def test_only_changes_are_announced():
    assert announced("AAAAABBBBB") == [(2, "A"), (7, "B")]


def test_flicker_is_not_announced():
    assert announced("AAABABABBAACBCBCB") == [(2, "A")]


def test_one_doubtful_frame_delays_a_change_but_does_not_undo_it():
    assert announced("AAABBbBB") == [(2, "A"), (7, "B")]


def test_leaving_a_label_takes_more_novelty_than_entering_it():
    assert announced("AAAaaaaaaaa", unknown_novelty=1.5) == [(2, "A")]
    assert announced("AAAaaaaaaaa", unknown_novelty=2.5) == [(2, "A"), (8, None)]
    assert announced("aaaaaa", unknown_novelty=1.5) == [(5, None)]


def looks(*scores):
    """The events of looks at one class, each given as its novelty and its confidence."""
    decisions = [
        Decision(
            "s", seq, 0.0, *(("known", "A") if n <= 1 else ("unknown", None)), "A", n, "m", sure
        )
        for seq, (n, sure) in enumerate(scores)
    ]
    return [(event.seq, event.label) for event in EventTracker(3).observe(decisions)]


def test_looks_that_are_known_on_average_make_an_event():
    assert looks(*[(0.5, 1), (1.4, 1)] * 5) == [(2, "A")]
    assert looks(*[(0.9, 1), (1.9, 1), (1.9, 1)] * 6)[0][1] is None


def test_doubtful_looks_count_for_less():
    assert looks(*[(0.5, 0.95)] * 9) == [(2, "A")]
    assert looks(*[(0.5, 0.55)] * 9) == [(4, "A")]


def test_near_misses_of_changing_classes_end_a_label():
    assert announced("AAAbcbcbc", unknown_novelty=1.5) == [(2, "A"), (8, None)]


def test_a_restarted_stream_announces_its_label_again():
    assert announced("AAAAAA", seqs=[0, 1, 2, 0, 1, 2]) == [(2, "A"), (2, "A")]


@given(st.text("ABab", max_size=60))
def test_events_alternate_and_keep_their_distance(script):
    for before, after in itertools.pairwise([(-1, "nothing"), *announced(script)]):
        assert after[1] != before[1]
        assert after[0] - before[0] >= 3
