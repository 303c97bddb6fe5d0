"""The feature network. `kaadar_export.encoder.network` is the same, as a graph."""

from typing import Literal, cast

import msgspec
import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_linear_bn_eval

from kaadar_train.settings import FeatureSettings

TIME_STRIDES = (1, 2, 2)  # each layer sees three steps, so the last sees nine


class Architecture(msgspec.Struct, frozen=True):
    map_shape: tuple[int, int, int]
    layers: tuple[int, ...] = ()  # none at all passes the maps on
    activation: Literal["relu", "tanh"] = "relu"  # of hidden layers; the last is always tanh
    unit_length: bool = False
    filters: int = 0
    stride: int = 4  # of the filters, which are twice as wide
    temporal: tuple[int, ...] = ()  # the strides of layers of `filters` along time, in their place


def plan_architecture(
    map_shape: tuple[int, int, int], settings: FeatureSettings, is_profiled: bool = False
) -> Architecture:
    if is_profiled:
        strides = TIME_STRIDES if settings.filters else ()
        return Architecture(
            map_shape, settings.layers, "relu", True, settings.filters, temporal=strides
        )
    if settings.objective == "none":
        return Architecture(map_shape)
    if settings.objective == "grid":
        return Architecture(map_shape, settings.layers, "tanh")
    side = min(map_shape[1:])
    filters = settings.filters if side >= 8 else 0
    return Architecture(map_shape, settings.layers, "relu", True, filters, 4 if side >= 24 else 2)


class FeatureNetwork(nn.Module):
    """An MLP with bounded outputs, after any weight-shared layers."""

    def __init__(self, architecture: Architecture, normalised: bool = False) -> None:
        super().__init__()
        self.architecture = architecture
        planes, rows, columns = architecture.map_shape
        self.shared, self.temporal, filters = None, nn.ModuleList(), architecture.filters
        for stride in architecture.temporal:
            layer = nn.Conv2d(planes, filters, (1, 3), (1, stride), padding=(0, 1))
            layer.weight.data = layer.weight.to(memory_format=torch.channels_last)
            self.temporal.append(layer)
            planes, columns = filters, -(-columns // stride)
        if filters and not architecture.temporal:
            stride = architecture.stride
            self.shared = nn.Conv2d(planes, filters, 2 * stride, stride, padding=stride // 2)
            # With filters last, this layer trains three times as fast.
            self.shared.weight.data = self.shared.weight.to(memory_format=torch.channels_last)
            planes, rows, columns = filters, rows // stride, columns // stride
        sizes = (planes * rows * columns, *architecture.layers)
        self.outputs = sizes[-1]
        self.linears = nn.ModuleList(map(nn.Linear, sizes[:-1], sizes[1:]))
        if architecture.activation == "tanh":
            # A random start would keep a projection of the speckle, which new views do not share.
            for name, weights in self.linears.named_parameters():
                if name == "0.weight" or name.endswith("bias"):
                    weights.data *= 0.1
        # The last norm has no scale or shift, which keeps the outputs spread over their range.
        self.norms = nn.ModuleList(
            nn.BatchNorm1d(size, affine=depth < len(self.linears)) if normalised else nn.Identity()
            for depth, size in enumerate(architecture.layers, 1)
        )

    def forward(self, maps: Tensor) -> Tensor:
        # Unfamiliar frames give short vectors, which any class would reconstruct with little error.
        outputs = self.bounded(maps)
        return nn.functional.normalize(outputs) if self.architecture.unit_length else outputs

    def bounded(self, maps: Tensor) -> Tensor:
        """The outputs whose entropy is trained, each between -1 and 1."""
        values = self.widest(maps)
        hidden = getattr(torch, self.architecture.activation)
        for depth, (linear, norm) in enumerate(zip(self.linears, self.norms, strict=True), 1):
            values = (hidden if depth < len(self.linears) else torch.tanh)(norm(linear(values)))
        return values

    def widest(self, maps: Tensor) -> Tensor:
        """What the first dense layer receives."""
        for layer in self.convolutions:
            maps = layer(maps).relu_()
        return (maps.permute(0, 2, 3, 1) if self.convolutions else maps).flatten(1)

    @property
    def convolutions(self) -> list[nn.Conv2d]:
        return [self.shared] if self.shared else cast(list[nn.Conv2d], list(self.temporal))

    def freeze(self) -> "FeatureNetwork":
        """End training, folding each batch norm into the layer before it."""
        self.eval()
        for depth, (linear, norm) in enumerate(zip(self.linears, self.norms, strict=True)):
            if isinstance(norm, nn.BatchNorm1d):
                if not norm.affine:
                    norm.weight = nn.Parameter(torch.ones(norm.num_features))
                    norm.bias = nn.Parameter(torch.zeros(norm.num_features))
                self.linears[depth] = fuse_linear_bn_eval(linear, norm)  # type: ignore[type-var]
                self.norms[depth] = nn.Identity()
        return self.requires_grad_(False)
