"""Kernel functions (Zhang et al., equation 3), and principal components in their space."""

from collections.abc import Iterable

import msgspec
import torch
from torch import Tensor

from kaadar_train.recipe import KernelName, Recipe

# Below this, exp() gives values whose products are denormal, and those are very slow.
LEAST_EXPONENT = -30.0
# Smaller eigenvalues, against the Gram matrix's size, would only amplify float32's rounding.
LEAST_EIGENVALUE = 1e-7


class Kernel(msgspec.Struct, frozen=True):
    name: KernelName
    width: float
    degree: int = 2

    def __call__(self, samples: Tensor, prototypes: Tensor) -> Tensor:
        """The (N, M) kernel products of (N, D) samples with (M, D) prototypes."""
        if self.name == "gaussian":
            centre = prototypes.mean(dim=0)
            distances = torch.cdist(samples - centre, prototypes - centre).square()
            return (-distances / self.width).clamp(min=LEAST_EXPONENT).exp()
        products = samples @ prototypes.T / self.width
        return (products + 1) ** self.degree if self.name == "polynomial" else products.tanh()


def plan_kernel(classes: Iterable[Tensor], recipe: Recipe) -> Kernel:
    """Scale the kernel to the data, given each class's (N, D) samples."""
    spreads = []
    for samples in classes:
        # A distance is measured within the class, but a dot product from the origin.
        origin = samples.mean(dim=0) if recipe.kernel == "gaussian" else 0
        spreads.append(float((samples - origin).square().sum(dim=1).mean()))
    spread = sum(spreads) / len(spreads)
    return Kernel(recipe.kernel, recipe.width * (spread if spread > 1e-12 else 1), recipe.degree)


def kernel_pca(gram: Tensor, components: int) -> tuple[Tensor, Tensor]:
    """Equation 11 as `projection` (M, K) and `offset` (K): alpha = k @ projection + offset."""
    centred = gram - gram.mean(dim=0) - gram.mean(dim=1, keepdim=True) + gram.mean()
    values, vectors = torch.linalg.eigh(centred)
    kept = (values > LEAST_EIGENVALUE * gram.abs().sum(dim=0).max()).nonzero().flatten()
    kept = kept.flip(0)[:components]
    projection = vectors[:, kept] / values[kept].sqrt()
    projection = projection - projection.mean(dim=0)
    return projection, -gram.mean(dim=0) @ projection
