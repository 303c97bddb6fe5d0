"""What a freshly trained and exported model makes of frames."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import labels_of, nearest_of
from kaadar.evaluation.accuracy import auroc, novelties


def test_recognises_new_chips_and_rejects_an_unseen_object(trained, test_set, aircraft):
    decisions = trained.classify(test_set[0])
    assert np.mean(nearest_of(decisions) == test_set[1]) >= 0.99
    assert np.mean(labels_of(decisions) == test_set[1]) >= 0.95
    unseen = trained.classify(aircraft)
    assert auroc(novelties(decisions), novelties(unseen)) >= 0.98
    assert labels_of(unseen).count(None) >= 0.85 * len(aircraft)


def test_blank_frames_and_noise_are_unknown(trained):
    random, shape = np.random.default_rng(0), (20, 64, 64)
    blank = np.ones((5, 64, 64)) * np.array([0, 1e-12, 0.3, 255, -7])[:, None, None]
    noise = [random.random(shape), random.normal(size=shape), random.rayleigh(size=shape)]
    assert {d.state for d in trained.classify(np.concatenate([blank, *noise]))} == {"unknown"}


@pytest.mark.parametrize("offset", [-60, 0, 20, 40, 100])
def test_decibels_taken_for_magnitudes_are_not_confidently_wrong(trained, test_set, offset):
    frames, truth = test_set
    labels = labels_of(trained.classify(20 * np.log10(frames) + offset))
    assert (
        np.mean([label not in (None, true) for label, true in zip(labels, truth, strict=True)])
        <= 0.01
    )


@given(gain=st.floats(1e-6, 1e6))
def test_gain_changes_nothing(trained, chips, gain):
    plain, scaled = trained.classify(chips[::25]), trained.classify(chips[::25] * gain)
    assert nearest_of(scaled) == nearest_of(plain)
    assert [d.novelty for d in scaled] == pytest.approx([d.novelty for d in plain], rel=0.01)


def test_a_frame_does_not_depend_on_its_batch(trained, chips):
    alone = [trained.classify(chip[None])[0].novelty for chip in chips[:70]]
    assert [d.novelty for d in trained.classify(chips[:70])] == pytest.approx(alone, rel=1e-4)
