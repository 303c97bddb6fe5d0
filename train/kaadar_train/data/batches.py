"""What training the features needs of whatever draws its views."""

from typing import Protocol

from torch import Tensor

UNLABELLED = -100  # the target that cross_entropy ignores
NONE_OF_THEM = 0  # the target of rest and of negatives, given or made up


class Batches(Protocol):
    extra_classes: int  # made-up ones, which only the labels' head knows

    def batch(self, positions: Tensor, targets: Tensor, classes: int) -> tuple[Tensor, Tensor]:
        """Maps, and the targets of the N frames that have two views among them.

        The maps are the first N views, the second N, and then any that are of no class. Made-up
        classes are numbered from `classes`.
        """

    def draw(self, positions: Tensor) -> Tensor:
        """One view of each example."""

    def empty_maps(self, count: int) -> Tensor:
        """Maps that show nothing."""
