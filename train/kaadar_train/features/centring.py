"""Windows of profiles to maps. `kaadar_export.encoder.centring` is the same, as a graph."""

import math

import msgspec
from torch import Tensor

from kaadar.model.card import Intake
from kaadar_train.settings import FeatureSettings

FURTHEST = 8.0  # nepers from a window's mean. Only a blank frame among others lies further
LEAST_SPREAD = 1e-3  # a window whose peak is no further above its mean shows only rounding


class Centring(msgspec.Struct, frozen=True):
    """Pool over time, and take away the window's mean level, which cancels the sensor's gain."""

    intake: Intake
    pool: int = 1

    @property
    def map_shape(self) -> tuple[int, int, int]:
        """Each value of a profile is a plane of one row, along which time runs."""
        return self.intake.row_shape[-1], 1, self.intake.window // self.pool

    def __call__(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The maps of (N, window, ...) inputs, and a flatness that passes 1 only for blank ones."""
        maps = self.maps(inputs.flatten(2))
        return maps, LEAST_SPREAD / maps.amax(dim=(1, 2, 3)).relu()

    def maps(self, windows: Tensor) -> Tensor:
        if self.pool > 1:  # what is left over are the oldest frames
            newest = windows[:, self.intake.window % self.pool :]
            windows = newest.unflatten(1, (-1, self.pool)).mean(dim=2)
        centred = windows - windows.mean(dim=(1, 2), keepdim=True)
        return centred.clamp_(-FURTHEST, FURTHEST).transpose(1, 2)[:, :, None]


def plan_centring(intake: Intake) -> Centring:
    return Centring(intake, math.ceil(intake.window / FeatureSettings.time_steps))
