"""The tuned numbers of scanning. Lengths are in cells, of which a chip has 16 along each side."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class ScanSettings:
    cells: int = 16

    # The reach of CFAR's boxes about a cell: the core of an object, all of it, and its ground.
    core: int = 1
    guard: int = 5
    ground: int = 8
    # A candidate's core is the brightest within this reach, and this many times its ground.
    peak: int = 2
    least_contrast: float = 1.4
    # In deviations of the ground's cells. Below this, a core is one more crown in a wood.
    least_deviations: float = 1.8
    # A thing that fits no class is reported if it rises this many times as far above its ground
    # as this quantile of that ground does. Nine vehicles in ten do, and few trees.
    stands_out: float = 1.8
    brightest_ground: float = 0.97
    # An object's centre is that of the bright cells within this reach, which is then moved there.
    # Otherwise each wing of a large object would be a candidate, and might pass for a small one.
    extent: int = 5
    centring_rounds: int = 3
    # Cells count from and up to these shares of the level halfway between core and ground.
    least_share: float = 0.85
    most_share: float = 1.3

    # The model looks from a 3x3 grid with these steps. The second search is about the best look
    # of the first, which must be under this novelty. A wider search only finds more chance fits.
    wide_step: float = 0.75
    close_step: float = 0.25
    promising: float = 1.6
    # Of the nine close looks, the second best decides. The very best would let in chance fits.
    deciding_look: int = 1
    # Two finds nearer than this are one object.
    apart: float = 7.0

    # A rendered scene is often clipped, which flattens an object on bright ground. It is so where
    # this share of the pixels lies this near to the brightest. Those are given back this many
    # times the ground's level, which a vehicle's returns reach, but no more than this gain.
    clipped_share: float = 0.01
    near_the_top: float = 0.98
    unclipped_contrast: float = 6.0
    most_unclipping: float = 3.0

    # In pixels. A tile stays in the cache, and its margins add about a third.
    tile_rows: int = 512
    tile_columns: int = 2048
    # Range stretch covers 20% in training, and cross-range nothing.
    same_spacing: float = 0.1


SCAN = ScanSettings()
