"""The settings and tuned numbers of the autoassociators and of their calibration.

A field can be set by `--recipe` and is stored with the model. A `ClassVar` is fixed.
"""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, TypeVar

import msgspec

Count = Annotated[int, msgspec.Meta(ge=1, le=10**6)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
KernelName = Literal["gaussian", "polynomial", "sigmoid"]
# What the encoder gives: vectors of length 1, values from -1 to 1, or the frame itself.
FeatureSpace = Literal["unit", "bounded", "pixels"]

Group = TypeVar("Group", bound=msgspec.Struct)


def unchecked(group: type[Group], by_name: dict[str, Any]) -> Group:
    """Settings from a stored model, which must open whatever ranges new ones are held to."""
    names = {field.encode_name: field.name for field in msgspec.structs.fields(group)}
    return group(**{names[name]: value for name, value in by_name.items() if name in names})


class AutoassociatorSettings(msgspec.Struct, frozen=True):
    kaa: Literal[1, 2] = 2
    kernel: KernelName = "gaussian"
    width: Annotated[float, msgspec.Meta(ge=1e-3, le=1e3)] = 3.0  # times a class's summed variance
    degree: Annotated[int, msgspec.Meta(ge=1, le=4)] = 2
    # The graph adds one for the polynomial's constant, and 48 fills whole vector registers.
    prototypes: Count | Literal["all"] = 47
    components: Count = 32
    ridge: Annotated[float, msgspec.Meta(ge=0, le=1e3)] = 4.0

    # Fitting grows with the cube of the prototypes, and takes minutes past this.
    max_prototypes: ClassVar[int] = 5000
    # With a reduced set of prototypes, more frames than this add nothing.
    most_frames: ClassVar[int] = 2500
    # A class with fewer examples is filled up to this with views, where its recipe asks for them.
    fewest_rows_with_views: ClassVar[int] = 600
    # A network's features vary by about this much from rounding alone. A kernel scaled to a
    # smaller spread would tell the exported file from its checkpoint.
    least_spread: ClassVar[float] = 4e-3
    # k-means has all but settled by then, and the readout makes up for what is left.
    clustering_rounds: ClassVar[int] = 10
    # Of the mean distance to a centre. A sample between two counts for both; otherwise rounding
    # often decides, and two processors learn different classes from the same frames.
    clustering_softness: ClassVar[float] = 0.2
    # KAA-2's whole ridge would outweigh a handful of samples, so it shrinks below this many.
    full_ridge_samples: ClassVar[int] = 300
    # Of α, against k. Magnifying a very tight class any further would magnify rounding as well.
    least_scale: ClassVar[float] = 0.05
    # A class that reconstructs noise with less error than this would soon accept it.
    mistaken_error: ClassVar[float] = 0.35
    # One counter-example among this many rows moves the fit off it and spares the class itself.
    rows_a_negative: ClassVar[int] = 40
    # So many of the enrolled negatives that lie nearest to a class are fitted so many times more.
    hard_negatives: ClassVar[int] = 64
    hard_repeats: ClassVar[int] = 10
    # Held-out features kept of each class. They show a change of a point, in 16 kB a class.
    kept_features: ClassVar[int] = 128
    # And of the user's negatives, which must show a rate of false alarms under 1%.
    kept_negatives: ClassVar[int] = 512


class CopySettings(msgspec.Struct, frozen=True):
    """The part of the augmentation that a device can draw too.

    Lengths are shares of an input's size; rows are range, and columns are cross-range.
    """

    shift_rows: Share = 0.08
    shift_columns: Share = 0.08
    shift_time: Share = 0.5
    stretch_rows: Share = 0.2
    stretch_columns: Share = 0.0
    stretch_time: Share = 0.1
    mirror: bool = True  # only for classes whose mirror images look like their own frames
    # For a class with few examples alone: degrees, as a deviation; and rows from other classes.
    turn: Annotated[float, msgspec.Meta(ge=0, le=180)] = 0.0
    borrowed: Annotated[int, msgspec.Meta(ge=0, le=2000)] = 0

    # A smaller class is filled up to this with copies. More of them blur it, and cost AUROC.
    fewest_rows: ClassVar[int] = 200
    # A class is symmetric if its mirror images lie at most this much further from its frames
    # than these do from each other. Speckle alone makes a few per cent.
    mirror_tolerance: ClassVar[float] = 1.1
    mirror_cells: ClassVar[int] = 32  # along a side, for that test: what the network sees of a chip
    # With no more examples than this, a class has gaps of 10° and more between its aspects.
    few_examples: ClassVar[int] = 20
    lent_by_all: ClassVar[float] = 0.2  # against the rows lent by the classes that look most alike

    def scarcity(self, examples: int) -> float:
        """How much of `turn` and `borrowed` a class needs. They would only blur a full one."""
        return min(self.few_examples / examples, 1) ** 2


@dataclass(frozen=True, slots=True)
class CalibrationSettings:
    accept: float = 0.99  # the share of known frames to accept, unless the user says otherwise

    # A seventh of a class sets its threshold, and costs the features little.
    folds: int = 7
    # More held-out examples than this no longer move a threshold.
    most_held: int = 2000
    # A fold is spread over this many contiguous blocks, so that it shows more than one aspect.
    blocks: int = 3
    # With fewer recordings than this, sparing a whole one would cost too much of the class.
    fewest_recordings: int = 4
    # Two examples are near copies if their speckle correlates by this many times the lower quartile
    # of strangers', which is six deviations. Chips of one vehicle 1° apart stay under the first
    # of these limits, and copies at another brightness reach 0.6 to 1.
    copy_chances: float = 19.0
    copy_likeness: tuple[float, float] = (0.45, 0.98)

    # Neighbouring frames are near copies, so a class's mean log error is far less sure than its
    # count suggests. Its variance is taken as `doubt` over the count, and at most `most_doubt`.
    doubt: float = 8.0
    most_doubt: float = 0.3
    # How many frames' worth the other classes' spread counts for. A class's own is too noisy.
    borrowed_frames: int = 200
    # The spread of log errors on chips, for when there is next to nothing to go by.
    usual_spread: float = 0.5
    # The highest scores, from which rarer ones are foretold, and how many of them that needs.
    tail_share: float = 0.1
    fewest_in_tail: int = 15
    # A new recording's log errors spread this much wider than those of a held-out block.
    drift: float = 1.1

    # A threshold stays below `noise_margin` times the error that this share of the made-up noise
    # reaches, and lets in no more than that share of the made-up objects.
    noise_accepted: float = 0.001
    noise_margin: float = 0.8
    decoys_accepted: float = 0.11
    # Even so it accepts this share of the class's own held-out frames. A class that joins a model
    # may lose this many more of them.
    least_accepted: float = 0.9
    unsure: int = 3
    # Thresholds stay well clear of what rounding adds to a perfect fit: in float32 this share of
    # the features' energy, and with an int8 layer this much of a unit vector.
    rounding: float = 1e-5
    int8_rounding: float = 4e-3

    # No threshold is moved further than this factor, by hand or for a rate of false alarms.
    most_sensitivity: float = 100.0

    # How far the log of a model's sharpness is expected to lie from the usual one's.
    sharpness_spread: float = 0.4
    mislabelled: float = 0.005  # the share of examples whose labels are taken to be wrong

    # A frame shows no object if it has less than this share of the least contrast in a class.
    least_contrast: float = 0.5
    # That least contrast is read at this quantile, so that a few failed captures do not set it.
    flatness_quantile: float = 0.99
    # Frames with less than this share of the contrast that nine tenths of their class reach are
    # strays, such as frames in the wrong scale, and do not count.
    stray_contrast: float = 0.25


@dataclass(frozen=True, slots=True)
class HarmSettings:
    """Past these shares, a change to a model must be forced."""

    loss: float = 0.05  # of a class's examples that are no longer right, or have become wrong
    false_alarms: float = 0.02  # on noise, or on the user's negatives
    # A rise on made-up objects. They lie close to the classes, so any new class takes a few.
    decoys: float = 0.15
    # The same when frames from a site set the thresholds. Frames like the classes' move it less.
    decoys_on_site: float = 0.06
    # A factor on a threshold that a site's frames set. Frames like the class's own give up to 1.2.
    # Made-up objects may not show this harm, if only one class is widened or negatives were learnt.
    widening: float = 2.0
    # A rise on windows of rest. Many hold most of a gesture, and one window makes no event.
    rest: float = 0.08
    # A new gesture is an old one under another name if most of it fits that with this novelty.
    # Such twins come to under 0.25, and a different gesture that merely passes to about 0.9.
    twin: float = 0.5
    weak: float = 0.5  # a class with less than this right gets a warning


CALIBRATION, HARM = CalibrationSettings(), HarmSettings()
