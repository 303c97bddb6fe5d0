"""A frame's age and a stream's silence, under senders' clocks and paces of every kind."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kaadar.stream.age import AgeMeter
from kaadar.stream.pace import Pace

EPOCH = 1_798_000_000.123


def shed(sent, came, max_age=0.5):
    meter = AgeMeter()
    pairs = zip(np.asarray(sent, float).tolist(), came.tolist(), strict=True)
    return np.array([meter.is_stale(*pair, max_age) for pair in pairs])


@given(period=st.sampled_from([0.03, 0.4, 1, 6, 60]), step=st.floats(-4000, 4000))
def test_a_step_of_the_senders_clock_costs_a_few_seconds_at_most(period, step):
    came = period * np.arange(600)
    stale = shed(EPOCH + came + step * (np.arange(600) >= 3), came)
    assert stale.sum() <= max(5 / period + 1, 2)
    assert not stale[-100:].any()


def test_a_clock_that_runs_backwards_costs_no_frame():
    came = 6.0 * np.arange(600)
    assert not shed(EPOCH + came - 60 * (np.arange(600) >= 3), came).any()


@pytest.mark.parametrize("period", [0.03, 1, 6])
@pytest.mark.parametrize("growth", [0.005, 0.05, 0.5])
def test_a_growing_delay_is_never_accepted(period, growth):
    sent = np.arange(0, 600, period)
    delay = np.minimum(growth * sent, 28)  # and then it stays there
    stale = shed(EPOCH + sent, sent + delay)
    assert delay[~stale & (delay < 28)].max() < 0.6
    assert stale[delay > 0.6].mean() > 0.9 or growth * period > 0.25


def test_the_frames_behind_a_stall_are_shed_and_the_later_ones_are_not():
    sent = np.arange(0, 60, 0.1)
    came = np.where((sent > 10) & (sent < 30), 30 + sent / 1e4, sent)
    assert np.array_equal(shed(EPOCH + sent, came), came - sent > 0.505)


@pytest.mark.parametrize("rate", [1 - 3e-4, 1 + 3e-4])
def test_a_drifting_clock_sheds_nothing(rate):
    came = np.arange(0, 20_000, 2.0)
    assert not shed(EPOCH + rate * came, came).any()


@pytest.mark.parametrize("origin", [EPOCH, 3e7, 5e6])
def test_a_float32_time_that_is_too_coarse_sheds_nothing(origin):
    came = np.arange(0, 300, 0.37)
    assert not shed((origin + came).astype(np.float32), came, max_age=0.3).any()


def silences(beats):
    """Which gaps would have been announced, and the patience at the end."""
    pace, overdue = Pace(beats[0]), []
    for frames, now in enumerate(beats, 1):
        overdue += [now] * bool(now - pace.last > pace.patience)
        pace.beat(now, frames)
    return overdue, pace.patience


@pytest.mark.parametrize("period", [0.01, 1, 6])
def test_a_steady_sensor_is_missed_within_seconds_of_its_pace(period):
    overdue, patience = silences(period * np.arange(50))
    assert overdue == []
    assert patience <= 1.5 * period + 2.001


def test_an_outage_is_not_taken_for_the_pace_but_a_slower_pace_is():
    quick = np.arange(0, 20, 0.1)
    overdue, patience = silences([*quick, *(300 + quick)])
    assert (overdue, patience) == ([300], pytest.approx(2.15))
    assert silences([*quick, *range(50, 500, 30)])[0] == [50, 80]
    bursts = (10 * np.arange(20)[:, None] + np.arange(0, 1, 0.05)).ravel()
    assert silences(bursts)[0] == [10, 20]
