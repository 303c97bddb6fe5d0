"""Muon (Jordan et al., 2024): momentum whose every direction takes an equally long step.

PyTorch's own works in bfloat16, which crawls on a processor that lacks it.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

MOMENTUM = 0.95
# The authors' Newton-Schulz iteration, which brings singular values near to 1 in five rounds.
COEFFICIENTS, ROUNDS = (3.4445, -4.7750, 2.0315), 5


class Muon:
    def __init__(self, matrices: Sequence[Tensor], weight_decay: float) -> None:
        self._matrices, self._weight_decay = matrices, weight_decay
        self._momenta = [torch.zeros_like(each) for each in matrices]

    @torch.no_grad()
    def step(self, rate: float) -> None:
        for matrix, momentum in zip(self._matrices, self._momenta, strict=True):
            assert matrix.grad is not None
            momentum.lerp_(matrix.grad, 1 - MOMENTUM)
            direction = _orthogonal(matrix.grad.lerp(momentum, MOMENTUM))
            tallness = max(matrix.shape[0] / matrix.shape[1], 1)
            matrix.mul_(1 - rate * self._weight_decay).sub_(direction, alpha=rate * tallness**0.5)


def _orthogonal(matrix: Tensor) -> Tensor:
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonal(matrix.T).T
    (first, third, fifth), matrix = COEFFICIENTS, matrix / (matrix.norm() + 1e-12)
    for _ in range(ROUNDS):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(gram.addmm(gram, gram, beta=third, alpha=fifth), matrix, beta=first)
    return matrix
