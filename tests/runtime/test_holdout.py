"""Nothing that is held out has a copy, or an overlapping window, among what is fitted on."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kaadar.classes.gathering import gather_for
from kaadar.classes.holdout import hold_out
from kaadar.classes.labelled import from_arrays
from kaadar.model.card import Intake
from kaadar_train.simulator import simulate


def cut(frames, groups=None, window=1):
    intake = Intake(shape=(1, *frames[0].shape[-2:]), window=window)
    examples = gather_for(from_arrays(frames, ["a"] * len(frames), window, groups), intake)
    return examples, hold_out(examples, np.arange(len(examples)))


def noise(*shape):
    return np.random.default_rng(0).rayleigh(size=shape).astype(np.float32)


@given(st.lists(st.integers(1, 30), min_size=3, max_size=40))
def test_each_example_is_held_once_and_no_recording_is_split(sizes):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    _, found = cut(noise(len(groups), 24, 24), groups)
    assert sorted(np.concatenate([fold.held for fold in found.folds])) == [*range(len(groups))]
    for fold in found.folds:
        assert len(fold.held)
        assert sorted([*fold.held, *fold.fitted]) == [*range(len(groups))]
        assert np.count_nonzero(np.diff(fold.held) > 1) < 3
        if len(sizes) >= 4 and 1 < max(sizes) <= len(groups) / 2:
            assert found.way == "whole recordings"
            assert not set(groups[fold.held]) & set(groups[fold.fitted])


COPIES = {
    "the same": lambda chips: chips,
    "brighter, and clipped": lambda chips: (3 * chips).clip(max=2),
    "another gamma": lambda chips: chips**0.6,
    "shifted": lambda chips: np.pad(chips, [(0, 0), (3, 0), (2, 0)], "reflect")[:, :64, :64],
    "mirrored": lambda chips: chips[..., ::-1],
}


@pytest.mark.parametrize("change", COPIES.values(), ids=COPIES)
@pytest.mark.parametrize("sessions", [None, 10])
def test_near_copies_stay_together_wherever_they_lie(change, sessions):
    chips, origins = simulate("tank", 40, seed=0), np.tile(np.arange(40), 2)
    order = np.arange(80) if sessions else np.random.default_rng(0).permutation(80)
    groups = sessions and np.arange(80) // (80 // sessions)
    _, found = cut(np.concatenate([chips, change(chips)])[order], groups)
    assert (found.copies, found.leaks) == (40, False)
    for fold in found.folds:
        assert not set(origins[order][fold.held]) & set(origins[order][fold.fitted])


def test_looks_from_neighbouring_aspects_are_no_copies():
    assert cut(simulate("tank", 360, seed=0))[1].copies == 0


@pytest.mark.parametrize(
    "files", [[(0, 200)], [(start, start + 27) for start in range(0, 180, 20)]]
)
def test_held_windows_share_no_frame_with_fitted_ones(files):
    """One long recording, and the same as the recorder writes it, in files that overlap."""
    recording = noise(200, 8, 8)
    examples, found = cut([recording[start:stop] for start, stop in files], window=8)
    assert (found.way, found.leaks, len(found.folds)) == ("contiguous blocks", False, 7)
    for fold in found.folds:
        held, fitted = (set(examples.surrounds[at, :, 0, 0, 0].flat) for at in vars(fold).values())
        assert len(fitted) > 100
        assert not held & fitted


def test_separate_clips_are_whole_recordings():
    assert cut(list(noise(6, 12, 8, 8)), window=8)[1].way == "whole recordings"


def test_a_class_that_cannot_be_split_cleanly_is_marked():
    assert cut([noise(18, 8, 8)], window=8)[1].leaks
    chips = simulate("tank", 4, seed=0)
    assert cut(chips[[0] * 20 + [1, 2, 3]])[1].leaks
    assert cut(chips[[0] * 20])[1].leaks
