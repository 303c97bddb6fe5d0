"""The settings and tuned numbers of the features and of the augmentation that trains them.

A field can be set by `--recipe` and is stored with the model. A `ClassVar` is fixed.
"""

from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

import msgspec

from kaadar.classes.settings import CopySettings, Count, Share

Strength = Annotated[float, msgspec.Meta(ge=0, le=3)]  # any more drowns the object


class FeatureSettings(msgspec.Struct, frozen=True):
    # What the network is trained on: the samples' Parzen estimate, Fisher's grid, or nothing.
    objective: Literal["information", "grid", "none"] = msgspec.field(
        default="information", name="features"
    )
    layers: Annotated[
        tuple[Annotated[int, msgspec.Meta(ge=1, le=8192)], ...],
        msgspec.Meta(min_length=1, max_length=8),
    ] = (256, 64)
    filters: Annotated[int, msgspec.Meta(ge=0, le=256)] = 16  # of the weight-shared first layer
    steps: Count | None = None  # by default, as many as the data needs
    rate: Annotated[float, msgspec.Meta(gt=0, le=10)] = 8e-3
    # Against the information. Labels pull a class together, which information alone does not.
    label_weight: Annotated[float, msgspec.Meta(ge=0, le=100)] = 2.0
    grid: Annotated[int, msgspec.Meta(ge=2)] = 9
    sigma: Annotated[float, msgspec.Meta(ge=0.001, le=10)] = 0.2

    # Pooling. The first dense layer is most of a model's size and time, and grows with the map.
    most_cells: ClassVar[int] = 2000  # of one plane: a 64x64 chip is halved, which calms speckle
    most_values: ClassVar[int] = 4096  # of all planes
    most_window_values: ClassVar[int] = 2048  # a window's map goes to that layer with no filters
    time_cells: ClassVar[int] = 8  # enough to tell a motion from its reverse
    time_steps: ClassVar[int] = 32  # of profiles; with 8, a double tap would blur into one

    # Each frame is told apart from the rest of its batch, so a smaller one teaches less.
    batch: ClassVar[int] = 256
    # Windows of one recording are much alike, so more of them in a batch teach nothing.
    motion_batch: ClassVar[int] = 96
    motion_steps: ClassVar[int] = 1200
    # Small data sets still need some steps to settle, and large ones gain nothing past the most.
    steps_an_example: ClassVar[int] = 3
    fewest_steps: ClassVar[int] = 400
    most_steps: ClassVar[int] = 4000
    warm_up: ClassVar[float] = 0.1  # of the steps; the batch norms' first statistics are poor
    weight_decay: ClassVar[float] = 0.05  # keeps the layers from fitting speckle
    # For each output. Wider blurs neighbouring aspects, and narrower tells even two views apart.
    parzen_width: ClassVar[float] = 0.1
    muon_rate: ClassVar[float] = 2.5  # of the dense layers, times the rate of the rest

    # Fisher's training: the paper's own number of iterations, and its α and β.
    grid_steps: ClassVar[int] = 300
    grid_growth: ClassVar[float] = 0.03
    grid_reduction: ClassVar[float] = 0.5
    grid_rate_limits: ClassVar[tuple[float, float]] = (0.03, 10.0)  # times the starting rate
    most_grid_frames: ClassVar[int] = 2000  # every iteration uses all of them


class AugmentationSettings(CopySettings, frozen=True):
    """How far the views that train the features are distorted, beyond what copies are."""

    rotation: Annotated[float, msgspec.Meta(ge=0, le=180)] = 3.0  # degrees
    bend_rows: Share = 0.25  # moves what lies before and behind the object, such as its shadow
    gamma: Share = 0.25
    gain: Share = 0.1
    strays: Strength = 0.5  # of returns from parts that the object may gain
    noise: Strength = 0.6
    new_ground: bool = False  # views of an object stand on another example's ground
    shorten_shadow: Share = 0.0  # on that ground. From twice as steep a look, it is half as long
    decoys: Share = 0.0  # made-up objects that are no class, for each example in a batch
    views: Annotated[int, msgspec.Meta(ge=0, le=100)] = 0  # of a frame, for the autoassociators

    # Maps in each batch that show no object: about as many as one class of ten has frames.
    empty_a_batch: ClassVar[int] = 24
    # Those that the model keeps, as features, to hold its thresholds against; and as many decoys.
    kept_made_up: ClassVar[int] = 256
    # The strongest blotches in them, against their speckle. Woods beside a field reach this.
    clutter: ClassVar[float] = 3.0
    # The share of decoys that are an object at another size, and the factors either way. Any
    # nearer to 1, and a decoy would be a view.
    resized: ClassVar[float] = 0.33
    decoy_sizes: ClassVar[tuple[float, float]] = (1.35, 2.2)
    # One frame in this many gets a view in the wrong scale, so that such input still finds its
    # own class or none.
    misscaled_one_in: ClassVar[int] = 8
    # In deviations of a smooth field. Only its few peaks pass this and become stray returns.
    stray_level: ClassVar[float] = 1.2
    # Along each side of those fields: a gain changes over a few cells, and clutter over many.
    gain_cells: ClassVar[int] = 16
    clutter_cells: ClassVar[int] = 5
    mirror_sample: ClassVar[int] = 400  # the test for symmetry grows with the square of its frames


@dataclass(frozen=True, slots=True)
class GroundSettings:
    # Speckle is smoothed over this share of the frame's side each way, which a vehicle survives.
    smoothing: float = 1 / 32
    # In deviations of the smoothed ground. A shadow has far less contrast than what casts it.
    bright: float = 2.8
    dark: float = 1.5
    majority: float = 0.42  # of a cell's neighbours must agree, which drops lone specks
    # Smoothing takes a third or more off the spread of speckle, and little off that of a pattern.
    most_structure: float = 0.75
    most_covered: float = 0.6  # past this share of the frame, its median is no longer ground
    rim_reach: float = 0.8  # a view whose shadow is cut shorter than this loses its rim too
    # The share of views that keep their own ground, and with it any shadow too faint to find.
    own_ground: float = 0.15
    least_side: int = 16  # a smaller frame has no room for ground
    patch_values: int = 2**22  # of ground, cut in advance: too many patches to learn by heart
    at_once: int = 64  # examples, which bounds the memory


@dataclass(frozen=True, slots=True)
class InventionSettings:
    """Of the gestures that are made up from the real ones."""

    most_examples: int = 100  # of each: enough to show how repetitions vary
    phases: int = 8  # of a window, by which they are compared with the real ones
    # One that lies within this many times a class's own squared distances would only split it.
    alike: float = 2.0
    empty_a_batch: int = 4


GROUND, INVENTION = GroundSettings(), InventionSettings()
