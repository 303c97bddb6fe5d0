"""Every setting of training, with its default for each kind of frame and each paper."""

from typing import Annotated, Any, Literal

import msgspec

from kaadar.card import Kind
from kaadar.errors import SettingError

Count = Annotated[int, msgspec.Meta(ge=1, le=10**6)]
Positive = Annotated[float, msgspec.Meta(gt=0, le=1e30)]
Amount = Annotated[float, msgspec.Meta(ge=0, le=1e6)]
KernelName = Literal["gaussian", "polynomial", "sigmoid"]

MAX_GRID_DIMENSIONS = 3
MAX_GRID_POINTS = 100_000


class Recipe(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """docs/papers.md and docs/method.md explain each setting."""

    # The feature network: trained on the samples' Parzen estimate, on Fisher's grid, or absent.
    features: Literal["information", "grid", "none"] = "information"
    layers: tuple[Annotated[int, msgspec.Meta(ge=1, le=8192)], ...] = (256, 64)
    filters: Annotated[int, msgspec.Meta(ge=0, le=256)] = 16  # of the weight-shared first layer
    steps: Count | None = None  # by default, as many as the data needs
    rate: Positive = 8e-3
    grid: Annotated[int, msgspec.Meta(ge=2)] = 9
    sigma: Positive = 0.2

    # Views. Lengths are shares of the frame's size; rows are range, and columns cross-range.
    shift_rows: Amount = 0.08
    shift_columns: Amount = 0.08
    rotation: Amount = 3.0  # degrees
    stretch_rows: Amount = 0.2
    stretch_columns: Amount = 0.0
    bend_rows: Amount = 0.25  # moves what lies before and behind the object, such as its shadow
    shift_time: Amount = 0.5
    stretch_time: Amount = 0.1
    gamma: Amount = 0.25
    gain: Amount = 0.1
    strays: Amount = 0.5  # the strength of returns from parts that the object may gain
    noise: Amount = 0.6
    mirror: bool = True  # only for classes whose mirror images look like their own frames
    views: Annotated[int, msgspec.Meta(ge=0, le=100)] = 3  # a frame, for the autoassociators

    # The autoassociators.
    kaa: Literal[1, 2] = 2
    kernel: KernelName = "gaussian"
    width: Positive = 3.0  # times the summed variance within a class
    degree: Annotated[int, msgspec.Meta(ge=1, le=4)] = 2
    prototypes: Count | Literal["all"] = 47
    components: Count = 32
    ridge: Amount = 4.0


_PLAIN = {"bend_rows": 0, "strays": 0, "mirror": False}
KINDS: dict[Kind, dict[str, Any]] = {
    "chip": {},
    # Position along Doppler is the signal, so nothing moves along it.
    "range-doppler": {**_PLAIN, "filters": 0, "shift_columns": 0, "rotation": 0, "stretch_rows": 0},
    "image": {**_PLAIN, "rotation": 6, "stretch_rows": 0.12, "stretch_columns": 0.12, "noise": 0.3},
}

_ZHANG = {"features": "none", "prototypes": "all", "views": 0}
NAMED: dict[str, dict[str, Any]] = {
    "default": {},
    "fisher": {"features": "grid", "layers": (4, 2), "steps": 300, "rate": 0.3, "views": 0},
    "kaa1": {**_ZHANG, "kaa": 1, "width": 2.0, "components": 75, "ridge": 0.3},
    "kaa2": {**_ZHANG, "kaa": 2, "width": 2.0, "components": 40, "ridge": 1.0},
}


def parse_recipe(text: str, kind: Kind) -> Recipe:
    """Read `NAME,setting=value,...`, such as `kaa1,kernel=polynomial` or `layers=512-64`."""
    if kind not in KINDS:
        raise SettingError(f"kind must be one of {', '.join(KINDS)}; got {kind!r}")
    settings = dict(KINDS[kind])
    for part in filter(None, text.replace(" ", "").split(",")):
        name, equals, value = part.partition("=")
        if not equals and name in NAMED:
            settings |= NAMED[name]
        elif not equals:
            raise SettingError(f"no recipe is named {name!r}; there are {', '.join(NAMED)}")
        elif name not in Recipe.__struct_fields__:
            known = ", ".join(Recipe.__struct_fields__)
            raise SettingError(f"a recipe has no setting {name!r}; there are {known}")
        else:
            settings[name] = value.split("-") if name == "layers" else _number_or_word(value)
    return make_recipe(settings)


def make_recipe(settings: dict[str, Any]) -> Recipe:
    try:
        recipe = msgspec.convert(settings, Recipe, strict=False)
    except msgspec.ValidationError as error:
        raise SettingError(f"the recipe cannot work: {error}") from error
    if recipe.features == "grid":
        check_grid(recipe.grid, recipe.layers[-1])
    return recipe


def check_grid(points: int, dimensions: int) -> None:
    if dimensions > MAX_GRID_DIMENSIONS or points**dimensions > MAX_GRID_POINTS:
        raise SettingError(
            f"a grid of {points} points along each of {dimensions} dimensions cannot be used: "
            "its size grows exponentially, and no data set fills it. It takes at most "
            f"{MAX_GRID_DIMENSIONS} outputs and {MAX_GRID_POINTS} points; features=information "
            "has no such limit"
        )


def _number_or_word(text: str) -> int | str:
    return int(text) if text.isdecimal() else text
