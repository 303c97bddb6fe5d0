"""Fisher and Principe's training, as published: drive the outputs' density toward uniform."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from kaadar_train.features.network import FeatureNetwork
from kaadar_train.recipe import check_grid
from kaadar_train.settings import FeatureSettings


def make_grid(points: int, dimensions: int) -> Tensor:
    """The (points ** dimensions, dimensions) places in the outputs' range where we estimate."""
    check_grid(points, dimensions)
    return torch.cartesian_prod(*[torch.linspace(-1, 1, points)] * dimensions).view(-1, dimensions)


def parzen_density(outputs: Tensor, grid: Tensor, sigma: float) -> Tensor:
    """Equations 2 and 8: the mean of Gaussian kernels around the outputs, at each grid point."""
    distances = (grid[:, None] - outputs).square().sum(dim=2)
    volume = (2 * math.pi * sigma**2) ** (outputs.shape[1] / 2)
    return (-distances / (2 * sigma**2)).exp().mean(dim=1) / volume


def integrated_squared_error(outputs: Tensor, grid: Tensor, sigma: float) -> Tensor:
    """Equation 4. The grid's points share the range's volume equally."""
    volume = 2 ** outputs.shape[1]
    return volume * (1 / volume - parzen_density(outputs, grid, sigma)).square().mean() / 2


def adapt_rate(rate: float, error: float, last_error: float, start: float) -> float:
    """Grow the rate while the error falls and cut it when it rises, within hard limits."""
    if error != last_error:
        rate *= (
            1 + FeatureSettings.grid_growth
            if error < last_error
            else FeatureSettings.grid_reduction
        )
    least, most = FeatureSettings.grid_rate_limits
    return min(max(rate, least * start), most * start)


def descend(network: FeatureNetwork, maps: Tensor, settings: FeatureSettings) -> Iterator[float]:
    """Train in place by gradient descent on all maps at once, yielding each iteration's error."""
    grid = make_grid(settings.grid, network.outputs)
    rate, last_error = settings.rate, math.inf
    while True:
        network.zero_grad()
        criterion = integrated_squared_error(network(maps), grid, settings.sigma)
        criterion.backward()  # equation 7
        error = criterion.item()
        rate, last_error = adapt_rate(rate, error, last_error, settings.rate), error
        with torch.no_grad():
            for layer in network.linears:
                # One rate suits both layers once it is shared among a unit's inputs.
                for weights in layer.parameters():
                    if weights.grad is not None:
                        weights.sub_(weights.grad, alpha=rate / math.sqrt(weights.shape[-1]))
        yield error
