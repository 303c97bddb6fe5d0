"""The settings and tuned numbers of the features and of the augmentation that trains them.

A field can be set by `--recipe` and is stored with the model. A `ClassVar` is fixed.
"""

from typing import Annotated, ClassVar, Literal

import msgspec

from kaadar.classes.settings import Amount, CopySettings, Count, Positive


class FeatureSettings(msgspec.Struct, frozen=True):
    # What the network is trained on: the samples' Parzen estimate, Fisher's grid, or nothing.
    objective: Literal["information", "grid", "none"] = msgspec.field(
        default="information", name="features"
    )
    layers: tuple[Annotated[int, msgspec.Meta(ge=1, le=8192)], ...] = (256, 64)
    filters: Annotated[int, msgspec.Meta(ge=0, le=256)] = 16  # of the weight-shared first layer
    steps: Count | None = None  # by default, as many as the data needs
    rate: Positive = 8e-3
    grid: Annotated[int, msgspec.Meta(ge=2)] = 9
    sigma: Positive = 0.2

    # Pooling. The first dense layer is most of a model's size and time, and grows with the map.
    most_cells: ClassVar[int] = 2000  # of one plane: a 64x64 chip is halved, which calms speckle
    most_values: ClassVar[int] = 4096  # of all planes
    most_window_values: ClassVar[int] = 2048  # a window's map goes to that layer with no filters
    time_cells: ClassVar[int] = 8  # enough to tell a motion from its reverse

    # Each frame is told apart from the rest of its batch, so a smaller one teaches less.
    batch: ClassVar[int] = 256
    # Small data sets still need some steps to settle, and large ones gain nothing past the most.
    steps_an_example: ClassVar[int] = 3
    fewest_steps: ClassVar[int] = 400
    most_steps: ClassVar[int] = 3000
    warm_up: ClassVar[float] = 0.1  # of the steps; the batch norms' first statistics are poor
    weight_decay: ClassVar[float] = 0.05  # keeps the layers from fitting speckle
    # For each output. Wider blurs neighbouring aspects, and narrower tells even two views apart.
    parzen_width: ClassVar[float] = 0.1
    # Against the information. Labels pull a class together, which information alone does not.
    label_weight: ClassVar[float] = 2.0

    # Fisher's training: the paper's own number of iterations, and its α and β.
    grid_steps: ClassVar[int] = 300
    grid_growth: ClassVar[float] = 0.03
    grid_reduction: ClassVar[float] = 0.5
    grid_rate_limits: ClassVar[tuple[float, float]] = (0.03, 10.0)  # times the starting rate
    most_grid_frames: ClassVar[int] = 2000  # every iteration uses all of them


class AugmentationSettings(CopySettings, frozen=True):
    """How far the views that train the features are distorted, beyond what copies are."""

    rotation: Amount = 3.0  # degrees
    bend_rows: Amount = 0.25  # moves what lies before and behind the object, such as its shadow
    stretch_time: Amount = 0.1
    gamma: Amount = 0.25
    gain: Amount = 0.1
    strays: Amount = 0.5  # the strength of returns from parts that the object may gain
    noise: Amount = 0.6
    views: Annotated[int, msgspec.Meta(ge=0, le=100)] = 0  # of a frame, for the autoassociators

    # Maps in each batch that show no object: about as many as one class of ten has frames.
    negatives_a_batch: ClassVar[int] = 24
    # Those that the model keeps, as features, to hold its thresholds against.
    kept_negatives: ClassVar[int] = 256
    # One frame in this many gets a view in the wrong scale, so that such input still finds its
    # own class or none.
    misscaled_one_in: ClassVar[int] = 8
    # In deviations of a smooth field. Only its few peaks pass this and become stray returns.
    stray_level: ClassVar[float] = 1.2
    # Along each side of those fields: a gain changes over a few cells, and clutter over many.
    gain_cells: ClassVar[int] = 16
    clutter_cells: ClassVar[int] = 5
    mirror_sample: ClassVar[int] = 400  # the test for symmetry grows with the square of its frames
