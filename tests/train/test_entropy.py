import math
from itertools import islice

import numpy as np
import pytest
import torch

from kaadar.errors import SettingError
from kaadar_train.features.entropy import information
from kaadar_train.features.learning import seeded
from kaadar_train.features.network import Architecture, FeatureNetwork, plan_architecture
from kaadar_train.papers.parzen_grid import adapt_rate, descend, integrated_squared_error, make_grid
from kaadar_train.recipe import SETTINGS, make_recipe, parse_recipe


def test_the_gradient_is_that_of_equations_7_and_9():
    with seeded(0):
        network = FeatureNetwork(Architecture((1, 2, 3), (4, 2), "tanh")).double()
        maps = torch.randn(7, 1, 2, 3).double()
    grid, sigma = make_grid(9, 2).double(), 0.2
    integrated_squared_error(network(maps), grid, sigma).backward()

    x, u = maps.flatten(1).numpy(), grid.numpy()
    w1, b1, w2, b2 = (parameter.detach().numpy() for parameter in network.parameters())
    hidden = np.tanh(x @ w1.T + b1)
    y = np.tanh(hidden @ w2.T + b2)
    offsets = u[:, None] - y  # (grid, samples, 2)
    kernel = np.exp(-np.square(offsets).sum(axis=2) / (2 * sigma**2)) / (2 * np.pi * sigma**2)
    error = 1 / 4 - kernel.mean(axis=1)
    slope = kernel[..., None] * offsets / sigma**2  # equation 9
    # Equation 7. The paper leaves out the minus sign, as it writes the direction of descent.
    at_outputs = -4 / (len(u) * len(x)) * np.einsum("j,jid->id", error, slope) * (1 - y**2)
    at_hidden = at_outputs @ w2 * (1 - hidden**2)
    direct = [at_hidden.T @ x, at_hidden.sum(axis=0), at_outputs.T @ hidden, at_outputs.sum(axis=0)]
    for parameter, gradient in zip(network.parameters(), direct, strict=True):
        assert np.allclose(parameter.grad, gradient, rtol=1e-9, atol=1e-14)


def test_the_rate_grows_halves_and_stays_within_its_limits():
    assert adapt_rate(1.0, error=1, last_error=2, start=1) == pytest.approx(1.03)
    assert adapt_rate(1.0, error=2, last_error=1, start=1) == 0.5
    assert adapt_rate(9.9, error=1, last_error=2, start=1) == 10
    assert adapt_rate(0.04, error=2, last_error=1, start=1) == 0.03


def test_the_papers_network_spreads_its_outputs_over_the_square():
    settings = parse_recipe("fisher", "chip").features
    with seeded(0):
        network = FeatureNetwork(plan_architecture((1, 64, 64), settings))
        maps = torch.randn(100, 1, 64, 64)
    assert [tuple(layer.weight.shape) for layer in network.linears] == [(4, 4096), (2, 4)]
    errors = list(islice(descend(network, maps, settings), 300))
    cells = np.histogram2d(*network(maps).detach().numpy().T, bins=4, range=[[-1, 1]] * 2)[0]
    assert errors[-1] < errors[0] / 10
    assert np.count_nonzero(cells) >= 14


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("fisher,layers=8-4", "grows exponentially"),
        ("fisher,grid=1000", "100000 points"),
        ("kaa3", "no recipe is named 'kaa3'"),
        ("colour=red", "no setting 'colour'"),
        ("kernel=cubic", "cubic"),
        ("width=nan", "width"),
        ("steps=0", "steps"),
    ],
)
def test_a_recipe_that_cannot_work_says_why(text, cause):
    with pytest.raises(SettingError, match=cause):
        parse_recipe(text, "chip")


def test_the_settings_keep_the_names_that_users_and_checkpoints_know():
    names = """features layers filters steps rate grid sigma kaa kernel width degree prototypes
        components ridge views shift_rows shift_columns shift_time stretch_rows stretch_columns
        stretch_time bend_rows rotation gamma gain strays noise mirror"""
    assert set(names.split()) <= set(SETTINGS)
    recipe = parse_recipe("kaa1,features=grid,layers=8-2,views=2,mirror=false,ridge=0.5", "image")
    assert (recipe.features.layers, recipe.augmentation.views) == ((8, 2), 2)
    assert (recipe.autoassociators.ridge, recipe.augmentation.mirror) == (0.5, False)
    assert make_recipe(recipe.by_name()) == recipe


def test_information_runs_from_nothing_to_log_n():
    distinct, alike = 9 * torch.eye(8), torch.ones(8, 8)
    assert information(distinct, distinct) == pytest.approx(math.log(8))
    assert information(alike, alike) == pytest.approx(0, abs=1e-5)
