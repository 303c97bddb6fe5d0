"""What training does for chips: other ground, padding, range profiles, and its limits."""

import numpy as np
import pytest
import torch

from helpers import bars
from kaadar.errors import FrameError, SettingError
from kaadar_train import train
from kaadar_train.data.ground import ON_GROUND, find_reach
from kaadar_train.recipe import parse_recipe
from kaadar_train.simulator import VEHICLES, simulate


def on_patch(name, patch, seed):
    """One vehicle, on a patch of ground whose speckle is the same at every pass."""
    ground = np.random.default_rng(patch).rayleigh(0.2, (64, 64))
    return np.hypot(simulate(name, 80, seed), ground)


def test_the_object_is_learnt_and_not_the_ground_that_it_stood_on():
    frames = np.concatenate([on_patch("carrier", 1, seed=0), on_patch("truck", 2, seed=0)])
    model = train(frames, np.repeat(["carrier", "truck"], 80), recipe="steps=200")
    swapped = np.concatenate([on_patch("carrier", 2, seed=1), on_patch("truck", 1, seed=1)])
    assert np.mean(model(swapped).nearest == np.repeat([0, 1], 80)) >= 0.95


@pytest.mark.parametrize("flip", [1, -1])
def test_reach_grows_from_the_target_along_its_shadow(flip):
    chip = np.random.default_rng(0).rayleigh(size=(64, 64))
    chip[30:38, 24:40] *= 6
    chip[12:30, 24:40] *= 0.1
    reach = find_reach(torch.tensor(chip[::flip] ** 0.5).float()[None, None], 64)
    reach = reach[0, 0].numpy()[::flip]
    assert not reach[30:38, 24:40].any()
    assert 0 < reach[24, 32] < reach[18, 32] < reach[13, 32] <= 1
    assert (reach[48:] == ON_GROUND).all()


def test_a_frame_with_no_object_on_plain_ground_is_kept_whole():
    speckle = np.random.default_rng(0).rayleigh(size=(8, 64, 64))
    frames = np.concatenate([bars(8, 1, (64, 64))[0], speckle, 0 * speckle])
    assert not find_reach(torch.tensor(frames**0.5).float()[:, None], 64).any()


def test_smaller_chips_are_padded_in_training_and_in_use():
    frames, labels = bars(3, 12, (24, 24))
    chips = [frame[: 16 + index % 9, : 24 - index % 5] for index, frame in enumerate(frames)]
    model = train(chips, labels, size=28, recipe="steps=60")
    assert (model.intake.shape, model.intake.least) == ((1, 28, 28), (12, 15))
    smaller = bars(3, 2, (24, 24), seed=1)[0][:, :20, :22]
    assert model(smaller).nearest.tolist() == [0, 0, 1, 1, 2, 2]
    with pytest.raises(FrameError, match="pads frames down to 12x15"):
        model(frames[:, :11])


def test_a_slightly_small_chip_is_still_recognised(trained, test_set):
    frames, truth = test_set
    decisions = trained.classify(frames[:, 5:-5, 5:-5])
    assert np.mean([each.nearest for each in decisions] == truth) >= 0.97


def test_range_profiles_beat_their_nearest_neighbour():
    def profiles(count, seed):
        sums = np.concatenate([simulate(name, count, seed) for name in VEHICLES]).sum(axis=2)
        return sums, np.repeat(np.arange(len(VEHICLES)), count)

    (known, labels), (new, truth) = profiles(200, seed=0), profiles(100, seed=1)
    likeness = np.corrcoef(new**0.5, known**0.5)[: len(new), len(new) :]
    ours = train(known, labels, recipe="steps=300")(new).nearest
    assert np.mean(ours == truth) > np.mean(labels[likeness.argmax(axis=1)] == truth) + 0.03


@pytest.mark.parametrize(
    "setting",
    [
        *("shift_rows=4", "stretch_rows=20", "rotation=1000", "noise=50", "gamma=nan", "gain=-1"),
        *("rate=3", "width=1e9", "ridge=1e9", "decoys=2", "steps=0", "layers=" + "8-" * 9 + "8"),
    ],
)
def test_absurd_settings_are_refused_by_name(setting):
    with pytest.raises(SettingError, match=setting.partition("=")[0]):
        parse_recipe(setting, "chip")
