"""A recipe: every setting of training, with its default for each kind of frame and each paper."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from kaadar.classes.settings import AutoassociatorSettings, CopySettings, FeatureSpace, unchecked
from kaadar.errors import SettingError
from kaadar.model.card import Kind
from kaadar_train.settings import AugmentationSettings, FeatureSettings

MAX_GRID_DIMENSIONS = 3
MAX_GRID_POINTS = 100_000
MAX_ADAM_RATE = 0.5  # each weight moves by about this at every step

# The names that `--recipe` takes and a checkpoint stores. docs/recipes.md explains each.
SETTINGS = [
    field.encode_name
    for group in (FeatureSettings, AugmentationSettings, AutoassociatorSettings)
    for field in msgspec.structs.fields(group)
]


@dataclass(frozen=True)
class Recipe:
    features: FeatureSettings
    augmentation: AugmentationSettings
    autoassociators: AutoassociatorSettings

    @property
    def space(self) -> FeatureSpace:
        spaces: dict[str, FeatureSpace] = {"information": "unit", "grid": "bounded"}
        return spaces.get(self.features.objective, "pixels")

    @property
    def copies(self) -> CopySettings | None:
        """Only features that were trained on distorted views give sense to distorted copies."""
        if self.space != "unit" or self.autoassociators.prototypes == "all":
            return None
        return unchecked(CopySettings, self.by_name())

    def by_name(self) -> dict[str, Any]:
        """The inverse of `stored_recipe`."""
        groups = map(msgspec.to_builtins, vars(self).values())
        return {name: value for group in groups for name, value in group.items()}


_PLAIN = {"bend_rows": 0, "strays": 0, "mirror": False}
KINDS: dict[Kind, dict[str, Any]] = {
    "chip": {
        # As wide as leaves a lone frame ten times as fast as a CNN's.
        "filters": 24,
        "layers": (192, 80),
        "label_weight": 3.0,  # with less, a differently equipped vehicle drifts out of its class
        "new_ground": True,
        "shorten_shadow": 0.6,
        "decoys": 0.1,
        "turn": 15.0,
        "borrowed": 350,
        "width": 5.0,
        "ridge": 1.0,
    },
    # Position along Doppler is the signal, so nothing moves along it.
    "range-doppler": {**_PLAIN, "filters": 0, "shift_columns": 0, "rotation": 0, "stretch_rows": 0},
    "image": {**_PLAIN, "rotation": 6, "stretch_rows": 0.12, "stretch_columns": 0.12, "noise": 0.3},
}
# A chip of one row. It has no ground or shadow, and its range runs along the columns.
# The heights of its peaks are most of what it has, so they are hardly changed.
PROFILE = {
    **_PLAIN,
    "shift_rows": 0,
    "stretch_rows": 0,
    "shift_columns": 0.03,
    "stretch_columns": 0.05,
    "gain": 0.02,
    "gamma": 0.1,
    "noise": 0.15,
}
# Doppler maps with a window. The shifts and stretches are what people and rooms differ by.
MOTION = {
    "filters": 48,
    "layers": (128, 48),
    "label_weight": 4.0,  # with less, another day's repetitions drift out of their class
    "shift_time": 0.08,
    "stretch_time": 0.35,
    "shift_rows": 0.2,
    "stretch_rows": 0.15,
    "shift_columns": 0,
    "stretch_columns": 0.25,
    "decoys": 0.4,
}

_FISHER = {"features": "grid", "width": 3.0, "ridge": 4.0}
_ZHANG = {"features": "none", "prototypes": "all"}
NAMED: dict[str, dict[str, Any]] = {
    "default": {},
    "fisher": {**_FISHER, "layers": (4, 2), "steps": 300, "rate": 0.3},
    "kaa1": {**_ZHANG, "kaa": 1, "width": 2.0, "components": 75, "ridge": 0.3},
    "kaa2": {**_ZHANG, "kaa": 2, "width": 2.0, "components": 40, "ridge": 1.0},
}


def parse_recipe(text: str, kind: Kind, special: Mapping[str, Any] | None = None) -> Recipe:
    """Read `NAME,setting=value,...`, such as `kaa1,kernel=polynomial` or `layers=512-64`.

    `special` is `PROFILE` or `MOTION`, whose defaults take the place of the kind's.
    """
    if kind not in KINDS:
        raise SettingError(f"kind must be one of {', '.join(KINDS)}; got {kind!r}")
    settings = dict(special or KINDS[kind])
    for part in filter(None, text.replace(" ", "").split(",")):
        name, equals, value = part.partition("=")
        if not equals and name in NAMED:
            settings |= NAMED[name]
        elif not equals:
            raise SettingError(f"no recipe is named {name!r}; there are {', '.join(NAMED)}")
        elif name not in SETTINGS:
            known = ", ".join(SETTINGS)
            raise SettingError(f"a recipe has no setting {name!r}; there are {known}")
        else:
            settings[name] = value.split("-") if name == "layers" else _number_or_word(value)
    return make_recipe(settings)


def stored_recipe(settings: dict[str, Any]) -> Recipe:
    return Recipe(
        unchecked(FeatureSettings, settings),
        unchecked(AugmentationSettings, settings),
        unchecked(AutoassociatorSettings, settings),
    )


def make_recipe(settings: dict[str, Any]) -> Recipe:
    try:
        recipe = Recipe(
            msgspec.convert(settings, FeatureSettings, strict=False),
            msgspec.convert(settings, AugmentationSettings, strict=False),
            msgspec.convert(settings, AutoassociatorSettings, strict=False),
        )
    except msgspec.ValidationError as error:
        cause, _, place = str(error).replace("`", "").partition(" - at $.")
        name = place.partition("[")[0]
        raise SettingError(
            f"the recipe cannot work with {name}={settings.get(name)}: {cause.lower()} "
            "(docs/recipes.md gives each setting's unit and range)"
        ) from error
    if recipe.features.objective == "grid":
        check_grid(recipe.features.grid, recipe.features.layers[-1])
    if recipe.features.objective == "information" and recipe.features.rate > MAX_ADAM_RATE:
        raise SettingError(f"rate can be at most {MAX_ADAM_RATE}; got {recipe.features.rate:g}")
    return recipe


def check_grid(points: int, dimensions: int) -> None:
    if dimensions > MAX_GRID_DIMENSIONS or points**dimensions > MAX_GRID_POINTS:
        raise SettingError(
            f"a grid of {points} points along each of {dimensions} dimensions cannot be used: "
            "its size grows exponentially, and no data set fills it. It takes at most "
            f"{MAX_GRID_DIMENSIONS} outputs and {MAX_GRID_POINTS} points; features=information "
            "has no such limit"
        )


def _number_or_word(text: str) -> float | str:
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        return text
