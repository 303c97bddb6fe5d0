"""Training a new model, in stages: gather, hold out, learn features, fit classes, calibrate."""

import logging
import math
import re
from dataclasses import dataclass, field, replace
from importlib.metadata import version

import numpy as np
from msgspec import structs

from kaadar.classes.account import Account
from kaadar.classes.examples import counted, evenly
from kaadar.classes.fitting import ClassFitter, encode, keep_samples
from kaadar.classes.gallery import Gallery, LearntClass
from kaadar.classes.gathering import gather_for
from kaadar.classes.kernels import Kernel, plan_kernel
from kaadar.classes.labelled import DataSet
from kaadar.classes.model import Model
from kaadar.classes.motions import MotionCollector, check_told, describe_motions, warn_of_odd_window
from kaadar.classes.settings import CALIBRATION
from kaadar.classes.thresholds import check_share
from kaadar.classes.trial import Trial
from kaadar.errors import SettingError
from kaadar.model.card import Kind, Scale
from kaadar.radar.description import FrontEnd
from kaadar.stream.settings import EVENTS
from kaadar.text import dimensions
from kaadar_train.data.gathering import gather
from kaadar_train.data.split import Split, split_examples
from kaadar_train.features.encoder import NetworkEncoder
from kaadar_train.features.learning import learn_encoder
from kaadar_train.features.preprocessing import SQUARE_ROOTS
from kaadar_train.progress import track
from kaadar_train.recipe import MOTION, PROFILE, parse_recipe
from kaadar_train.threads import one_thread_an_operation

log = logging.getLogger("kaadar.train")

MAX_WINDOW = 1024
KERNEL_SAMPLE = 1000  # of each class: enough to show its spread


@dataclass(frozen=True)
class Options:
    size: tuple[int, ...] | None = None
    kind: Kind | None = None
    window: int = 1
    scale: Scale | None = None
    accept: float = CALIBRATION.accept
    seed: int = 0
    recipe: str = "default"
    progress: bool = False
    front_end: FrontEnd | None = None  # that has formed the frames from raw ones
    rate: float | None = None
    spacing: tuple[float, float] | None = None
    told: dict[str, bool] = field(default_factory=dict)  # whether these classes are gestures


@one_thread_an_operation()
def train_model(
    data: DataSet, validation: DataSet | None, negatives: DataSet | None, options: Options
) -> Model[NetworkEncoder]:
    """Learn from `data`; frames labelled NO_LABEL train only the features."""
    _check(options)
    kind = options.kind or ("range-doppler" if options.window > 1 or options.front_end else "chip")
    recipe = parse_recipe(options.recipe, kind)  # a mistake shows before the data is read
    is_motion = options.window > 1 and kind == "range-doppler" and recipe.copies is not None
    scale = options.scale or ("linear" if kind == "image" else None)

    motions = MotionCollector(options.told) if is_motion else None
    examples = gather(
        data,
        negatives,
        options.size,
        options.window,
        scale,
        options.front_end,
        options.rate,
        motions,
    )
    examples = replace(examples, intake=structs.replace(examples.intake, spacing=options.spacing))
    check_told(options.told, examples)
    if is_motion or (kind == "chip" and examples.intake.shape[1] == 1):
        recipe = parse_recipe(options.recipe, kind, MOTION if is_motion else PROFILE)
    kinds = {name: name in examples.gestures for name in examples.by_class()}
    checks = None if validation is None else gather_for(validation, examples.intake, kinds)
    split = split_examples(examples, checks)
    _describe(split, kind)
    encoder, noise, decoys = learn_encoder(split, recipe, options.seed, options.progress)
    gallery = Gallery(
        recipe.autoassociators, recipe.copies, recipe.space, _plan_kernel(encoder, split),
        noise, decoys, options.accept,
    )  # fmt: skip
    classes, accuracy = _fit_classes(encoder, gallery, split, options)
    trial = Trial(gallery.with_classes(classes))  # which sets their thresholds
    gallery = replace(trial.gallery, sharpness=trial.sharpness())

    provenance = {
        "kaadar": version("kaadar"),
        "recipe": options.recipe,
        "seed": options.seed,
        "examples": len(examples) - len(split.negatives.whole if split.negatives else ()),
        "held_out": split.held_count,
        "held_out_accuracy": accuracy,
    }
    samples = keep_samples(examples, {name: part.whole for name, part in split.classes.items()})
    patience, account = EVENTS.patience(options.window), Account(None, trial.result())
    for warning in account.warnings:
        log.warning("%s", warning)
    return Model(
        kind, encoder, gallery, patience, provenance, samples, account, examples.recordings
    )


def window_frames(window: int | str, rate: float | None) -> int:
    """A window's length, from a number of frames or from seconds such as `1.2s`."""
    if not (found := re.fullmatch(r"(-?\d+)|(\d*\.?\d+) ?s", str(window))):
        raise SettingError(f"a window is a number of frames, or seconds as in 1.2s; got {window!r}")
    if found[1]:
        return int(found[1])
    if rate is None:
        raise SettingError("a window in seconds needs the frame rate, which --rate gives")
    return max(round(float(found[2]) * rate), 2)


def _check(options: Options) -> None:
    check_share("accept", options.accept)
    if not 1 <= options.window <= MAX_WINDOW:
        raise SettingError(f"a window has 1 to {MAX_WINDOW} frames; got {options.window} frames")
    if options.rate is not None and not 0 < options.rate < math.inf:
        raise SettingError(f"rate is frames a second, above zero; got {options.rate}")
    if options.size is not None and not (len(options.size) <= 2 and min(options.size) > 0):
        raise SettingError(
            f"size is a side, or a height and a width; got {dimensions(options.size)}"
        )
    if options.front_end and (options.size or options.scale not in (None, "magnitude")):
        raise SettingError(
            "raw frames become maps of magnitudes, so they take neither --size nor --scale; "
            "--max-range crops them"
        )
    if options.scale not in (None, *SQUARE_ROOTS):
        raise SettingError(f"scale must be one of {', '.join(SQUARE_ROOTS)}; got {options.scale!r}")


def _describe(split: Split, kind: Kind) -> None:
    classes = {name: part.whole for name, part in split.classes.items()}
    intake, count = split.examples.intake, sum(map(len, [*classes.values(), split.unlabelled]))
    several = f"{len(classes)} classes" if len(classes) > 1 else "one class"
    unit = "frames" if intake.window == 1 else f"windows of {intake.window} frames"
    log.info(
        "%d %s of %s in %s, taken as kind %s, scale %s",
        *(count, unit, dimensions(intake.shape), several, kind, intake.scale),
    )
    log.info("classes, with their examples: %s", counted(classes))
    describe_motions(split.examples)
    warn_of_odd_window(split.examples)
    if intake.radar and intake.window == 1:
        log.info("each frame is learnt alone; for gestures or other motion, give --window")
    if intake.window > 1 and not intake.rate:
        log.info(
            "the frame rate is unknown, so streams at another cannot be resampled; give --rate"
        )
    if 1 < intake.shape[1] <= intake.shape[2] / 8 and not intake.radar:
        log.info("if each row is a range profile of its own, say --axes NW")
    log.info("holding out %d for the thresholds: %s", split.held_count, split.way)
    if not all(part.is_fresh for part in split.classes.values()):
        log.info("they come from the same recordings as the rest, so new data may do less well")


def _plan_kernel(encoder: NetworkEncoder, split: Split) -> Kernel:
    settings = encoder.recipe.autoassociators
    samples = (evenly(part.fitted, KERNEL_SAMPLE) for part in split.classes.values())
    features = (encode(encoder, split.examples, own).features for own in samples)
    least_spread = 0.0 if encoder.recipe.space == "pixels" else settings.least_spread
    return plan_kernel(features, settings, least_spread)


def _fit_classes(
    encoder: NetworkEncoder, gallery: Gallery, split: Split, options: Options
) -> tuple[list[LearntClass], float]:
    """The classes, and their accuracy on the held-out examples before they learnt those too."""
    fitter, parts = ClassFitter(encoder, gallery, split.examples, options.seed), split.parts
    held = [fitter.held_out(part.held_from, part.held) for part in parts.values()]
    features, truth = np.concatenate(held), np.repeat(np.arange(len(held)), list(map(len, held)))
    classes, least, nearest = [], np.full(len(truth), np.inf), np.zeros_like(truth)
    for number, name in enumerate(track(parts, "fitting classes", options.progress)):
        rows = fitter.rows(name, parts[name].whole)
        errors = fitter.fit(rows, parts[name].fitted).reconstruction_error(features)
        if name in split.classes:
            nearest[errors < least], least = number, np.minimum(least, errors)
        classes.append(
            fitter.learn(rows, held[number], errors[truth == number], parts[name].is_fresh)
        )
    return classes, float(np.mean((nearest == truth)[truth < len(split.classes)]))
