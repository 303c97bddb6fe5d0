"""Kernel autoassociators (Zhang et al.). `kaadar_export.classes` is the same, as a graph.

With M prototypes, D values in a sample, K principal components and k the kernel products:

    KAA-1    x̂ = k B                                                      (equation 7)
    KAA-2    x̂ = φ B,  φ = (α anchors + 1)²,  α = k projection + offset   (equation 10)

φ spans the second-order polynomials of α, so KAA-2 is the paper's, fitted in its dual form.
"""

from dataclasses import dataclass

import numpy as np

from kaadar.classes.kernels import LEAST_EXPONENT, Kernel, kernel_pca, squared_distances
from kaadar.classes.settings import AutoassociatorSettings
from kaadar.errors import SettingError
from kaadar.model.frames import Array

JITTER = 1e-9  # against a system's mean diagonal: far above rounding, and far below any ridge
SAMPLES_AT_ONCE = 4096


@dataclass(frozen=True)
class Polynomial:
    """The way from k to φ."""

    projection: Array  # (M, K)
    offset: Array  # (K,)
    anchors: Array  # (K, M): the prototypes' own α, scaled

    def __call__(self, products: Array) -> Array:
        return np.square((products @ self.projection + self.offset) @ self.anchors + 1)


@dataclass(frozen=True)
class Autoassociator:
    """All in float64."""

    kernel: Kernel
    prototypes: Array  # (M, D)
    readout: Array  # B, (M, D)
    polynomial: Polynomial | None  # None makes it KAA-1

    def reconstruct(self, samples: Array) -> Array:
        products = self.kernel(samples, self.prototypes)
        return (self.polynomial(products) if self.polynomial else products) @ self.readout

    def reconstruction_error(self, samples: Array) -> Array:
        """The squared distance of each of (N, D) samples from its reconstruction."""
        parts = np.array_split(samples, 1 + len(samples) // SAMPLES_AT_ONCE)
        return np.concatenate([np.square(self.reconstruct(x) - x).sum(axis=1) for x in parts])


def quadratic_form(polynomial: Polynomial, readout: Array) -> tuple[Array, Array, Array]:
    """Equation 12, x̂_d = k W_d k + β_d k + c_d, as W (D, M, M), β (D, M) and c (D,)."""
    # φ = (k U + u)², with U the matrix and u the vector.
    matrix = polynomial.projection @ polynomial.anchors
    vector = polynomial.offset @ polynomial.anchors + 1
    weights = (matrix * readout.T[:, None, :]) @ matrix.T
    return weights, 2 * (readout.T * vector) @ matrix.T, np.square(vector) @ readout


def fit_autoassociator(
    samples: Array,
    kernel: Kernel,
    settings: AutoassociatorSettings,
    seed: int,
    rejected: Array | None = None,
) -> Autoassociator:
    """Fit to one class's (N, D) samples by least squares, with a ridge in the kernel's norm.

    `rejected` samples are fitted to come back as zeros, and so with a large error.
    """
    samples = targets = samples.astype(float)
    prototypes = _choose_prototypes(samples, settings, seed)
    if rejected is not None:
        samples, targets = np.vstack([samples, rejected]), np.vstack([targets, 0 * rejected])
    products, gram = kernel(samples, prototypes), kernel(prototypes, prototypes)
    if settings.kaa == 1:
        # Truncating to the strongest eigenvectors smooths better than a ridge alone.
        values, vectors = np.linalg.eigh(gram)
        strengths = np.abs(values)  # a sigmoid's may be negative
        kept = np.argsort(-strengths)[: settings.components]
        basis, penalty = vectors[:, kept], np.diag(strengths[kept])
        readout = basis @ _solve(products @ basis, targets, settings.ridge * penalty)
        return Autoassociator(kernel, prototypes, readout, None)
    projection, offset = kernel_pca(gram, settings.components)
    alphas = gram @ projection + offset
    least = settings.least_scale * np.abs(gram).mean() + 1e-300
    scale = max(np.square(alphas).sum(axis=1).mean(), least)
    polynomial = Polynomial(projection, offset, alphas.T / scale)
    ridge = settings.ridge * min(len(samples) / settings.full_ridge_samples, 1)
    readout = _solve(polynomial(products), targets, ridge * polynomial(gram))
    return Autoassociator(kernel, prototypes, readout, polynomial)


def _solve(design: Array, targets: Array, penalty: Array) -> Array:
    normal = design.T @ design + penalty
    # Duplicate samples make the system singular; this picks the smallest of its solutions.
    normal[np.diag_indices_from(normal)] += JITTER * normal.diagonal().mean() + 1e-300
    return np.linalg.solve(normal, design.T @ targets)


def _choose_prototypes(samples: Array, settings: AutoassociatorSettings, seed: int) -> Array:
    """All the samples, or the centres that soft k-means finds among them."""
    wanted = len(samples) if settings.prototypes == "all" else settings.prototypes
    if (count := min(wanted, len(samples))) > settings.max_prototypes:
        raise SettingError(
            f"a class would have {count} prototypes, and fitting grows with the cube of that; "
            f"set prototypes to at most {settings.max_prototypes}"
        )
    if count == len(samples):
        return samples
    centres = samples[np.random.default_rng(seed).permutation(len(samples))[:count]]
    for _ in range(settings.clustering_rounds):
        distances = squared_distances(samples, centres)
        nearest = distances.min(axis=1, keepdims=True)
        softness = settings.clustering_softness * max(nearest.mean(), JITTER * distances.mean())
        shares = np.exp(((nearest - distances) / (softness + 1e-300)).clip(min=LEAST_EXPONENT))
        shares /= shares.sum(axis=1, keepdims=True)
        # A centre that no sample chooses stays where it is.
        centres = (shares.T @ samples + JITTER * centres) / (shares.sum(axis=0)[:, None] + JITTER)
    return centres
