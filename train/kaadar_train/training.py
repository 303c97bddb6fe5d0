"""Training a new model from examples: features, then autoassociators, then thresholds."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from itertools import islice

import numpy as np
import torch

from kaadar.card import Kind, Scale
from kaadar.errors import DataError, SettingError
from kaadar.frames import Array
from kaadar.text import dimensions, some
from kaadar_train import holdout
from kaadar_train.calibration import check_accept
from kaadar_train.classes import ClassFitter, encode, with_thresholds
from kaadar_train.entropy import UNLABELLED, maximise_information
from kaadar_train.examples import NO_LABEL, Examples, Takes, collect, collect_for
from kaadar_train.features import FeatureNetwork, plan_architecture
from kaadar_train.kernels import plan_kernel
from kaadar_train.model import Encoder, Model
from kaadar_train.parzen_grid import descend
from kaadar_train.preprocessing import SQUARE_ROOTS, Preprocessing, plan_preprocessing
from kaadar_train.progress import track
from kaadar_train.recipe import Recipe, parse_recipe
from kaadar_train.views import Views, evenly

log = logging.getLogger("kaadar.train")

MAX_WINDOW = 1024
MOST_GRID_FRAMES = 2000  # every iteration on a grid uses all of them
SAMPLE = 256


@dataclass(frozen=True)
class Options:
    size: tuple[int, ...] | None = None
    kind: Kind | None = None
    window: int = 1
    scale: Scale | None = None
    accept: float = 0.99
    seed: int = 0
    recipe: str = "default"
    progress: bool = False


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Repeat exactly, and leave the caller's random state alone."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        yield


def train_model(takes: Takes, validation: Takes | None, options: Options) -> Model:
    """Learn from `takes`; those labelled NO_LABEL train only the features."""
    kind = options.kind or ("range-doppler" if options.window > 1 else "chip")
    recipe = parse_recipe(options.recipe, kind)
    _check(options)
    scale = options.scale or ("linear" if kind == "image" else None)
    examples = collect(takes, options.size, options.window, scale)
    checks = None if validation is None else collect_for(validation, examples.intake)
    by_class = examples.by_class()
    unlabelled = by_class.pop(NO_LABEL, np.empty(0, int))
    fitted, held = _split(examples, by_class, checks)
    _describe(examples, kind, by_class, held, checks is not None)

    with seeded(options.seed):
        sample = examples.inputs(evenly(np.arange(len(examples)), SAMPLE))
        preprocessing = plan_preprocessing(
            examples.intake, sample, recipe.features == "information", recipe.features == "none"
        )
        views = Views(examples, preprocessing, recipe, options.seed)
        groups = [*fitted.values(), unlabelled]
        encoder = _train_encoder(examples, groups, preprocessing, views, recipe, options.progress)

    fitter = ClassFitter(encoder, examples, views, recipe, options.seed)
    kernel = plan_kernel(
        (encode(encoder, examples, evenly(own, 1000))[0] for own in fitted.values()), recipe
    )
    checked = {
        name: encode(encoder, checks or examples, own, as_streamed=True)[0]
        for name, own in held.items()
    }
    features = torch.cat(list(checked.values()))
    truth = np.repeat(np.arange(len(checked)), [len(own) for own in checked.values()])
    classes, least, nearest = [], torch.full((len(features),), torch.inf), np.zeros_like(truth)
    for number, name in enumerate(track(by_class, "fitting classes", options.progress)):
        rows, origins = fitter.rows(by_class[name])
        autoassociator = fitter.fit(rows[torch.from_numpy(np.isin(origins, fitted[name]))], kernel)
        errors = autoassociator.reconstruction_error(features)
        nearest[(errors < least).numpy()] = number
        least = torch.minimum(least, errors)
        if checks is None:  # the held-out frames have done their job, so learn from them too
            autoassociator = fitter.fit(rows, kernel)
        classes.append(
            fitter.make_class(
                name, by_class[name], autoassociator, errors[truth == number], checks is not None
            )
        )

    provenance = {
        "kaadar": version("kaadar"),
        "recipe": options.recipe,
        "seed": options.seed,
        "examples": len(examples),
        "held_out": sum(map(len, held.values())),
        "held_out_accuracy": float(np.mean(nearest == truth)),
    }
    calibrated = with_thresholds(classes, encoder, options.accept)
    return Model(kind, recipe, encoder, kernel, calibrated, options.accept, provenance)


def _check(options: Options) -> None:
    check_accept(options.accept)
    if not 1 <= options.window <= MAX_WINDOW:
        raise SettingError(f"a window has 1 to {MAX_WINDOW} frames; got {options.window}")
    if options.size is not None and not (len(options.size) <= 2 and min(options.size) > 0):
        raise SettingError(
            f"size is a side, or a height and a width; got {dimensions(options.size)}"
        )
    if options.scale not in (None, *SQUARE_ROOTS):
        raise SettingError(f"scale must be one of {', '.join(SQUARE_ROOTS)}; got {options.scale!r}")


def _split(
    examples: Examples, by_class: dict[str, Array], checks: Examples | None
) -> tuple[dict[str, Array], dict[str, Array]]:
    """Each class's positions to fit on, and its held-out ones, which lie in `checks` if given."""
    if not by_class:
        raise DataError("there are no labelled frames")
    holdout.check_enough(by_class, 2 if checks else holdout.FEWEST_EXAMPLES)
    if checks is None:
        masks = {name: holdout.hold_out(examples.groups[own]) for name, own in by_class.items()}
        fitted = {name: own[~masks[name]] for name, own in by_class.items()}
        return fitted, {name: own[masks[name]] for name, own in by_class.items()}
    held = checks.by_class()
    if odd := sorted(by_class.keys() ^ held.keys()):
        raise DataError(f"training and validation data must have the same classes: {some(odd)}")
    return by_class, held


def _describe(
    examples: Examples, kind: Kind, by_class: dict[str, Array], held: dict[str, Array], given: bool
) -> None:
    intake = examples.intake
    unit = "frames" if intake.window == 1 else f"windows of {intake.window} frames"
    log.info(
        "%d %s of %s in %d classes, taken as kind %s, scale %s",
        *(len(examples), unit, dimensions(intake.shape), len(by_class), kind, intake.scale),
    )
    recorded = [examples.has_recordings(own) for own in by_class.values()]
    ways = {"whole recordings" if r else "contiguous blocks" for r in recorded}
    way = "the validation data" if given else " and ".join(sorted(ways))
    log.info("holding out %d for the thresholds: %s", sum(map(len, held.values())), way)


def _train_encoder(
    examples: Examples,
    groups: list[Array],
    preprocessing: Preprocessing,
    views: Views,
    recipe: Recipe,
    progress: bool,
) -> Encoder:
    """`groups` holds each class's positions, and last those of the unlabelled frames."""
    architecture = plan_architecture(preprocessing.map_shape, recipe)
    positions = np.concatenate(groups)
    if recipe.features == "information":
        targets = np.repeat([*range(len(groups) - 1), UNLABELLED], list(map(len, groups)))
        network = maximise_information(
            architecture,
            views,
            torch.from_numpy(positions),
            torch.from_numpy(targets),
            recipe,
            progress,
        )
    else:
        network = FeatureNetwork(architecture)
        if recipe.features == "grid":
            maps = preprocessing(examples.inputs(evenly(positions, MOST_GRID_FRAMES)))[0]
            iterations = islice(descend(network, maps, recipe), recipe.steps or 300)
            for _ in track(iterations, "learning features", progress):
                pass
        network.freeze()
    sample = evenly(positions, 2 * SAMPLE)
    maps = torch.cat(
        [preprocessing(examples.inputs(sample))[0], views.draw(torch.from_numpy(sample))]
    )
    widest = network.widest(maps)
    junk = network(views.junk(SAMPLE))[: SAMPLE if recipe.features == "information" else 0]
    return Encoder(preprocessing, network, (min(float(widest.min()), 0), float(widest.max())), junk)
