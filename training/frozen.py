"""Frozen linear layers that multiply in 8 bits, which a CPU does four times as fast as in 32."""

from typing import Any

import torch

_BLOCK = 64


def _hadamard() -> torch.Tensor:
    matrix = torch.ones(1, 1)
    while len(matrix) < _BLOCK:
        matrix = torch.kron(torch.tensor([[1.0, 1], [1, -1]]), matrix)
    return matrix / _BLOCK**0.5


_ROTATION = _hadamard()


def _rounded(rows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The rows in 8 bits, and their scales.

    The rotation spreads a row's few huge values, which would round all others to 0. Both factors
    get it, so their product is the same.
    """
    rows = (rows.reshape(-1, _BLOCK) @ _ROTATION).view(-1, rows.shape[-1])
    scales = torch.maximum(rows.amax(1), -rows.amin(1)).clamp_min(1e-30)[:, None] / 127
    return rows.div_(scales).round_().to(torch.int8), scales


def _times(rows: torch.Tensor, matrix: tuple[torch.Tensor, torch.Tensor]) -> torch.Tensor:
    (left, left_scales), (right, right_scales) = _rounded(rows), matrix
    product = torch._int_mm(left, right.T).float().mul_(left_scales).mul_(right_scales.T)
    return product.view(*rows.shape[:-1], -1)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: torch.Tensor, layer: "FrozenLinear") -> torch.Tensor:
        context.layer = layer
        return _times(rows, layer.matrix)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        return _times(gradient, context.layer.transposed), None


class FrozenLinear(torch.nn.Module):
    def __init__(self, linear: torch.nn.Linear) -> None:
        super().__init__()
        weight = linear.weight.detach()
        self.matrix, self.transposed = _rounded(weight), _rounded(weight.T)

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        return _Product.apply(rows, self)
