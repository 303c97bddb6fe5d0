"""Kernel functions (Zhang et al., equation 3), and principal components in their space."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from kaadar.classes.settings import AutoassociatorSettings, KernelName
from kaadar.model.frames import Array

# Below this, exp() gives values whose products are denormal, and those are very slow.
LEAST_EXPONENT = -30.0
# Smaller eigenvalues, against the Gram matrix's size, would only amplify float32's rounding.
LEAST_EIGENVALUE = 1e-7


@dataclass(frozen=True)
class Kernel:
    name: KernelName
    width: float
    degree: int = 2

    def __call__(self, samples: Array, prototypes: Array) -> Array:
        """The (N, M) kernel products of (N, D) samples with (M, D) prototypes."""
        if self.name == "gaussian":
            exponents = -squared_distances(samples, prototypes) / self.width
            return np.exp(exponents.clip(min=LEAST_EXPONENT))
        products = samples @ prototypes.T / self.width
        return (products + 1) ** self.degree if self.name == "polynomial" else np.tanh(products)


def squared_distances(samples: Array, others: Array) -> Array:
    """From each of (N, D) samples to each of (M, D) others, as (N, M)."""
    centre = others.mean(axis=0)  # far from the origin, the sum below would cancel
    samples, others = samples - centre, others - centre
    own, theirs = np.square(samples).sum(axis=1), np.square(others).sum(axis=1)
    return (own[:, None] + theirs - 2 * samples @ others.T).clip(min=0)


def plan_kernel(
    classes: Iterable[Array], settings: AutoassociatorSettings, least_spread: float = 0.0
) -> Kernel:
    """Scale the kernel to the data, given each class's (N, D) samples."""
    spreads = []
    for samples in classes:
        # A distance is measured within the class, but a dot product from the origin.
        origin = samples.mean(axis=0, dtype=float) if settings.kernel == "gaussian" else 0
        spreads.append(np.square(samples - origin).sum(axis=1).mean())
    spread = max(float(np.mean(spreads)), least_spread)
    width = settings.width * (spread if spread > 1e-12 else 1)
    return Kernel(settings.kernel, width, settings.degree)


def kernel_pca(gram: Array, components: int) -> tuple[Array, Array]:
    """Equation 11 as `projection` (M, K) and `offset` (K): alpha = k @ projection + offset."""
    centred = gram - gram.mean(axis=0) - gram.mean(axis=1, keepdims=True) + gram.mean()
    values, vectors = np.linalg.eigh(centred)
    kept = np.flatnonzero(values > LEAST_EIGENVALUE * np.abs(gram).sum(axis=0).max())
    kept = kept[::-1][:components]
    projection = vectors[:, kept] / np.sqrt(values[kept])
    projection = projection - projection.mean(axis=0)
    return projection, -gram.mean(axis=0) @ projection
