"""Kernel autoassociators (Zhang et al.). `kaadar_export.autoassociators` is the same, as a graph.

With M prototypes, D values in a sample, K principal components and k the kernel products:

    KAA-1    x̂ = k B                                                      (equation 7)
    KAA-2    x̂ = φ B,  φ = (α anchors + 1)²,  α = k projection + offset   (equation 10)

φ spans the second-order polynomials of α, so KAA-2 is the paper's, fitted in its dual form.
"""

import warnings
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from kaadar.errors import SettingError
from kaadar_train.kernels import Kernel, kernel_pca
from kaadar_train.recipe import Recipe

MAX_PROTOTYPES = 5000
# Of α, against k. Magnifying a very tight class any further would magnify rounding as well.
LEAST_SCALE = 0.05
FULL_RIDGE_SAMPLES = 300  # KAA-2's whole ridge would outweigh a handful of samples
JITTER = 1e-9


@dataclass(frozen=True)
class Polynomial:
    """The way from k to φ."""

    projection: Tensor  # (M, K)
    offset: Tensor  # (K,)
    anchors: Tensor  # (K, M): the prototypes' own α, scaled

    def __call__(self, products: Tensor) -> Tensor:
        return ((products @ self.projection + self.offset) @ self.anchors + 1).square()

    @property
    def vector(self) -> Tensor:
        """u, with which φ = (k U + u)², where U = projection anchors."""
        return self.offset @ self.anchors + 1


@dataclass(frozen=True)
class Autoassociator:
    """All in float64."""

    kernel: Kernel
    prototypes: Tensor  # (M, D)
    readout: Tensor  # B, (M, D)
    polynomial: Polynomial | None  # None makes it KAA-1

    def reconstruct(self, samples: Tensor) -> Tensor:
        products = self.kernel(samples.double(), self.prototypes)
        return (self.polynomial(products) if self.polynomial else products) @ self.readout

    def reconstruction_error(self, samples: Tensor) -> Tensor:
        """The squared distance of each of (N, D) samples from its reconstruction."""
        parts = samples.split(4096)
        return torch.cat([(self.reconstruct(part) - part).square().sum(dim=1) for part in parts])


def quadratic_form(polynomial: Polynomial, readout: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Equation 12, x̂_d = k W_d k + β_d k + c_d, as W (D, M, M), β (D, M) and c (D,)."""
    matrix, vector = polynomial.projection @ polynomial.anchors, polynomial.vector
    weights = (matrix * readout.T[:, None, :]) @ matrix.T
    return weights, 2 * (readout.T * vector) @ matrix.T, vector.square() @ readout


def fit_autoassociator(
    samples: Tensor, kernel: Kernel, recipe: Recipe, seed: int, rejected: Tensor | None = None
) -> Autoassociator:
    """Fit to one class's (N, D) samples by least squares, with a ridge in the kernel's norm.

    `rejected` samples are fitted to come back as zeros, and so with a large error.
    """
    samples = targets = samples.double()
    prototypes = _choose_prototypes(samples, recipe, seed)
    if rejected is not None:
        samples, targets = torch.cat([samples, rejected]), torch.cat([targets, 0 * rejected])
    products, gram = kernel(samples, prototypes), kernel(prototypes, prototypes)
    if recipe.kaa == 1:
        # Truncating to the strongest eigenvectors smooths better than a ridge alone.
        values, vectors = torch.linalg.eigh(gram)
        kept = values.abs().argsort(descending=True)[: recipe.components]
        basis, penalty = vectors[:, kept], values[kept].abs().diag()  # a sigmoid's may be negative
        readout = basis @ _solve(products @ basis, targets, recipe.ridge * penalty)
        return Autoassociator(kernel, prototypes, readout, None)
    projection, offset = kernel_pca(gram, recipe.components)
    alphas = gram @ projection + offset
    least = LEAST_SCALE * float(gram.abs().mean()) + 1e-300
    scale = alphas.square().sum(dim=1).mean().clamp(min=least)
    polynomial = Polynomial(projection, offset, alphas.T / scale)
    ridge = recipe.ridge * min(len(samples) / FULL_RIDGE_SAMPLES, 1)
    readout = _solve(polynomial(products), targets, ridge * polynomial(gram))
    return Autoassociator(kernel, prototypes, readout, polynomial)


def _solve(design: Tensor, targets: Tensor, penalty: Tensor) -> Tensor:
    normal = design.T @ design + penalty
    # Duplicate samples make the system singular; this picks the smallest of its solutions.
    normal.diagonal().add_(JITTER * normal.diagonal().mean() + 1e-300)
    return torch.linalg.solve(normal, design.T @ targets)


def _choose_prototypes(samples: Tensor, recipe: Recipe, seed: int) -> Tensor:
    count = len(samples) if recipe.prototypes == "all" else min(recipe.prototypes, len(samples))
    if count > MAX_PROTOTYPES:
        raise SettingError(
            f"a class would have {count} prototypes, and fitting grows with the cube of that; "
            f"set prototypes to at most {MAX_PROTOTYPES}"
        )
    if count == len(samples):
        return samples.clone()
    from scipy.cluster.vq import kmeans2

    start = samples.numpy()[np.random.default_rng(seed).permutation(len(samples))[:count]]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "One of the clusters is empty")  # it keeps its place
        return torch.from_numpy(kmeans2(samples.numpy(), start, minit="matrix")[0])
