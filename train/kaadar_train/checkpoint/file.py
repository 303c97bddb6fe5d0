"""Saving and loading checkpoints. Every stored name is spelt out here or in `header`."""

from collections.abc import Callable
from pathlib import Path

import msgspec
import numpy as np
import safetensors.numpy
import torch

from kaadar.atomic import write_atomically
from kaadar.classes.autoassociators import Autoassociator, Polynomial
from kaadar.classes.gallery import Gallery, LearntClass
from kaadar.classes.kernels import Kernel
from kaadar.classes.labelled import NO_CLASS
from kaadar.classes.model import Model
from kaadar.errors import ModelError
from kaadar.model.frames import Array
from kaadar_train.checkpoint.header import (
    CHECKPOINT_VERSION,
    KEY,
    Header,
    Parts,
    StoredArchitecture,
    StoredKernel,
    StoredPreprocessing,
    open_checkpoint,
)
from kaadar_train.features.centring import Centring
from kaadar_train.features.encoder import NetworkEncoder
from kaadar_train.features.network import Architecture, FeatureNetwork
from kaadar_train.features.preprocessing import Preprocessing
from kaadar_train.recipe import stored_recipe

NOISE, DECOYS = "encoder/junk", "encoder/decoys"
POLYNOMIAL = ("projection", "offset", "anchors")


def save(model: Model[NetworkEncoder], path: str | Path) -> None:
    if not isinstance(model.encoder, NetworkEncoder):
        raise ModelError("a model from an ONNX file cannot become a checkpoint; `export` writes it")
    gallery = model.gallery
    tensors = {name: each.numpy() for name, each in _weights(model.encoder.network).items()}
    tensors |= {NOISE: gallery.noise, DECOYS: gallery.decoys}
    tensors |= {f"class{index}/samples": model.samples[n] for index, n in enumerate(model.names)}
    for index, each in enumerate(gallery.learnt):
        tensors |= {
            f"class{index}/prototypes": each.autoassociator.prototypes,
            f"class{index}/readout": each.autoassociator.readout,
            f"class{index}/held_out_errors": each.held_out_errors,
            f"class{index}/features": gallery.stored_features(each),
        }
        if terms := each.autoassociator.polynomial:
            values = terms.projection, terms.offset, terms.anchors
            tensors |= {
                f"polynomial{index}/{n}": v for n, v in zip(POLYNOMIAL, values, strict=True)
            }
    header = msgspec.json.encode(Header(CHECKPOINT_VERSION, model.card, _parts(model))).decode()
    contiguous = {name: np.ascontiguousarray(values) for name, values in tensors.items()}
    write_atomically(path, safetensors.numpy.save(contiguous, {KEY: header}))


def load(path: str | Path) -> Model[NetworkEncoder]:
    with open_checkpoint(path) as (header, file):
        card, parts = header.card, header.parts
        read: Callable[[str], Array] = file.get_tensor
        encoder = _encoder(parts, read)
        recipe = encoder.recipe
        kernel = Kernel(parts.kernel.name, parts.kernel.width, parts.kernel.degree)
        classes, samples = {}, {}
        for index, name in enumerate(
            [*card.classes, NO_CLASS] if parts.has_no_class else card.classes
        ):
            own, polynomial = f"class{index}/", None
            if recipe.autoassociators.kaa == 2:
                polynomial = Polynomial(*(read(f"polynomial{index}/{n}") for n in POLYNOMIAL))
            fitted = Autoassociator(
                kernel, read(own + "prototypes"), read(own + "readout"), polynomial
            )
            if name != NO_CLASS:
                samples[name] = read(own + "samples")
            if header.version > 1:
                features = read(own + "features")
            else:
                features = encoder(samples[name]).features[
                    : 0 if recipe.space == "pixels" else None
                ]
            errors, limit = read(own + "held_out_errors"), parts.flatness_limits[index]
            classes[name] = LearntClass(
                name, fitted, errors, limit, features, name in card.gestures
            )
        noise, no_class = read(NOISE), classes.pop(NO_CLASS, None)
        gallery = Gallery(
            recipe.autoassociators,
            recipe.copies,
            recipe.space,
            kernel,
            noise,
            read(DECOYS) if DECOYS in file.keys() else noise[:0],  # noqa: SIM118
            card.accept,
            classes,
            dict(zip(card.classes, card.thresholds, strict=True)),
            parts.sensitivities,
            no_class,
            parts.sharpness,
        )
    return Model(card.kind, encoder, gallery, card.patience, card.provenance, samples)


def _weights(network: FeatureNetwork) -> dict[str, torch.Tensor]:
    layers = {f"linears.{depth}": layer for depth, layer in enumerate(network.linears)}
    layers |= {"shared": network.shared} if network.shared else {}
    layers |= {f"temporal.{depth}": layer for depth, layer in enumerate(network.temporal)}
    return {
        f"network/{layer}.{name}": parameter.data
        for layer, module in layers.items()
        for name, parameter in module.named_parameters()
    }


def _parts(model: Model[NetworkEncoder]) -> Parts:
    encoder, gallery, kernel = model.encoder, model.gallery, model.gallery.kernel
    plan, shape = encoder.preprocessing, encoder.network.architecture
    if isinstance(plan, Centring):
        stored = StoredPreprocessing(plan.intake, (plan.pool, 1, 1), (), raw=False)
    else:
        stored = StoredPreprocessing(
            plan.intake, plan.pool, plan.gains, plan.raw, plan.guards_skew, plan.skipped
        )
    return Parts(
        encoder.recipe.by_name(),
        stored,
        StoredArchitecture(
            shape.map_shape, shape.layers, shape.activation, shape.unit_length,
            shape.filters, shape.stride, shape.temporal,
        ),
        encoder.widest_range,
        StoredKernel(kernel.name, kernel.width, kernel.degree),
        [each.flatness_limit for each in gallery.learnt],
        gallery.no_class is not None, gallery.sensitivities, gallery.sharpness, encoder.peaks,
    )  # fmt: skip


def _encoder(parts: Parts, read: Callable[[str], Array]) -> NetworkEncoder:
    plan, shape = parts.preprocessing, parts.architecture
    architecture = Architecture(
        shape.map_shape, shape.layers, shape.activation, shape.unit_length,
        shape.filters, shape.stride, shape.temporal,
    )  # fmt: skip
    network = FeatureNetwork(architecture).freeze()
    for name, weights in _weights(network).items():
        weights.copy_(torch.tensor(read(name).reshape(weights.shape)))
    preprocessing = (
        Centring(plan.intake, plan.pool[0])
        if plan.intake.profiled
        else Preprocessing(
            plan.intake, plan.pool, plan.gains, plan.raw, plan.guards_skew, plan.skipped
        )
    )
    recipe = stored_recipe(parts.recipe)
    return NetworkEncoder(recipe, preprocessing, network, parts.widest_range, parts.peaks)
