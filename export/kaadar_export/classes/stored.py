"""A gallery as an exported file stores it: a JSON description, and arrays by name.

These names are the stored format. They stay as they are when the code's own names change.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
import numpy as np

from kaadar.classes.autoassociators import Autoassociator, Polynomial
from kaadar.classes.gallery import Gallery, LearntClass
from kaadar.classes.kernels import Kernel
from kaadar.classes.labelled import NO_CLASS
from kaadar.classes.settings import AutoassociatorSettings, CopySettings, FeatureSpace, unchecked
from kaadar.model.card import Card
from kaadar.model.confidence import USUAL_SHARPNESS
from kaadar.model.frames import Array
from kaadar_export.constants import without_denormals

GALLERY_KEY = "kaadar.gallery"


class StoredClass(msgspec.Struct):
    prototypes: int  # how much of each stacked array is this class's, and not padding
    components: int
    flatness_limit: float


class StoredGallery(msgspec.Struct):
    """Names, thresholds and the share to accept are in the card."""

    settings: dict[str, Any]  # of the autoassociators, by the names that `--recipe` takes
    kernel_width: float
    features: FeatureSpace
    copies: dict[str, Any] | None  # likewise by the names that `--recipe` takes
    classes: list[StoredClass]
    no_class: StoredClass | None = None  # its arrays follow those of the classes
    sensitivities: dict[str, float] = {}
    sharpness: float = USUAL_SHARPNESS


def stack(arrays: Iterable[Array]) -> Array:
    """Float32 arrays along a new first axis, each padded with zeros to the largest."""
    arrays = [without_denormals(array) for array in arrays]
    largest = np.max([array.shape for array in arrays], axis=0).clip(min=1)
    return np.stack([np.pad(a, [(0, more) for more in largest - a.shape]) for a in arrays])


def stacked_autoassociators(gallery: Gallery) -> dict[str, Array]:
    classes = [each.autoassociator for each in gallery.learnt]
    arrays = {
        "prototypes": stack(each.prototypes for each in classes),
        "readout": stack(each.readout for each in classes),
    }
    if polynomials := [each.polynomial for each in classes if each.polynomial]:
        arrays["projection"] = stack(each.projection for each in polynomials)
        arrays["offset"] = stack(each.offset[None] for each in polynomials)
        arrays["anchors"] = stack(each.anchors for each in polynomials)
    return arrays


def store(gallery: Gallery) -> tuple[StoredGallery, dict[str, Array]]:
    arrays, classes = stacked_autoassociators(gallery), []
    arrays["negatives"] = gallery.noise.astype(np.float16)
    arrays["decoys"] = gallery.decoys.astype(np.float16)
    for index, each in enumerate(gallery.learnt):
        arrays[f"held_out_errors/{index}"] = each.held_out_errors
        arrays[f"kept_features/{index}"] = gallery.stored_features(each).astype(np.float16)
        prototypes, polynomial = each.autoassociator.prototypes, each.autoassociator.polynomial
        components = len(polynomial.offset) if polynomial else 0
        classes.append(StoredClass(len(prototypes), components, each.flatness_limit))
    settings, copies = msgspec.to_builtins([gallery.settings, gallery.copies])
    no_class = classes.pop() if gallery.no_class else None
    description = StoredGallery(
        settings, gallery.kernel.width, gallery.space, copies, classes,
        no_class, gallery.sensitivities, gallery.sharpness,
    )  # fmt: skip
    return description, arrays


def restore(stored: StoredGallery, arrays: Mapping[str, Array], card: Card) -> Gallery:
    settings = unchecked(AutoassociatorSettings, stored.settings)
    kernel, classes = Kernel(settings.kernel, stored.kernel_width, settings.degree), {}
    arrays = {name: values.astype(float) for name, values in arrays.items()}
    named = dict(zip(card.classes, stored.classes, strict=True))
    named |= {NO_CLASS: stored.no_class} if stored.no_class else {}
    for index, (name, each) in enumerate(named.items()):
        own, kept, polynomial = slice(each.prototypes), slice(each.components), None
        if settings.kaa == 2:
            polynomial = Polynomial(
                arrays["projection"][index, own, kept],
                arrays["offset"][index, 0, kept],
                arrays["anchors"][index, kept, own],
            )
        prototypes, readout = arrays["prototypes"][index, own], arrays["readout"][index, own]
        classes[name] = LearntClass(
            name,
            Autoassociator(kernel, prototypes, readout, polynomial),
            arrays[f"held_out_errors/{index}"],
            each.flatness_limit,
            arrays[f"kept_features/{index}"],
            name in card.gestures,
        )
    copies = None if stored.copies is None else unchecked(CopySettings, stored.copies)
    thresholds = dict(zip(card.classes, card.thresholds, strict=True))
    noise, no_class = arrays["negatives"], classes.pop(NO_CLASS, None)
    return Gallery(
        settings, copies, stored.features, kernel, noise, arrays.get("decoys", noise[:0]),
        card.accept, classes, thresholds, stored.sensitivities, no_class, stored.sharpness,
    )  # fmt: skip
