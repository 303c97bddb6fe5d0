import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kaadar import Decision
from kaadar.stream.events import EventTracker
from kaadar.stream.window import Window


def last_window(seqs, length=4):
    window = Window(length)
    whole = [window.push(np.full(1, float(seq)), seq) for seq in seqs][-1]
    return whole and np.concatenate(whole).tolist()


def test_a_window_fills_and_then_slides():
    assert last_window([5, 6, 7]) is None
    assert last_window([5, 6, 7, 8, 9]) == [6, 7, 8, 9]


def test_a_lost_frame_or_two_are_interpolated():
    assert last_window([0, 1, 3]) == [0, 1, 2, 3]
    assert last_window([0, 3]) == pytest.approx([0, 1, 2, 3])


@pytest.mark.parametrize("seq", [7, 3, 0])
def test_a_long_gap_or_a_lower_seq_restarts(seq):
    assert last_window([0, 1, 2, 3, seq]) is None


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
