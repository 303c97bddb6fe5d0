"""Telling decibels from magnitudes, and giving a model the scale that it takes."""

import numpy as np
import pytest

from helpers import run
from kaadar.files.scale import ScaleVote
from kaadar.model.card import Intake
from kaadar.model.frames import prepare


def test_the_scale_is_not_decided_by_a_few_values(chips):
    def scale(frames):
        vote = ScaleVote()
        vote.add(frames[:, None])
        return vote.scale

    decibels, marked = 20 * np.log10(chips), chips.copy()
    marked[:, 0, :3] = -9999, -1e-4, np.nan
    assert scale(marked) == scale(np.concatenate([chips, decibels[:3]])) == "magnitude"
    decibels[:, 0, 0] = np.nan
    assert scale(decibels) == "db"


@pytest.mark.parametrize(("scale", "wanted"), [("magnitude", 10), ("power", 100), ("db", 20)])
def test_complex_values_arrive_in_the_models_scale(scale, wanted):
    ready, spoiled = prepare(np.array([[[6 + 8j, 10j]]]), Intake(shape=(1, 1, 2), scale=scale))
    assert (ready.ravel().tolist(), spoiled) == (pytest.approx([wanted] * 2), [])


def test_decibels_for_a_model_of_magnitudes_are_pointed_out(live_file, chips, tmp_path):
    for frames, is_warned in ((chips, False), (20 * np.log10(chips + 1.0) - 80, True)):
        np.save(tmp_path / "a.npy", frames)
        assert ("decibels" in run("predict", live_file, tmp_path / "a.npy").stderr) == is_warned
