"""The `.kaa` file: safetensors, with a versioned description in its header and no pickle."""

from collections import defaultdict
from pathlib import Path

import msgspec
import safetensors.torch
from torch import Tensor

from kaadar.atomic import write_atomically
from kaadar.card import CARD_VERSION, Card
from kaadar_train.autoassociators import Autoassociator, Polynomial
from kaadar_train.description import CHECKPOINT_VERSION, KEY, Description, open_checkpoint
from kaadar_train.features import Architecture, FeatureNetwork
from kaadar_train.kernels import Kernel
from kaadar_train.model import Encoder, LearntClass, Model
from kaadar_train.preprocessing import Preprocessing
from kaadar_train.recipe import Recipe


class _Parts(msgspec.Struct):
    recipe: Recipe
    preprocessing: Preprocessing
    architecture: Architecture
    widest_range: tuple[float, float]
    kernel: Kernel
    flatness_limits: list[float]


def make_card(model: Model) -> Card:
    return Card(
        **msgspec.structs.asdict(model.intake),
        version=CARD_VERSION,
        kind=model.kind,
        classes=tuple(model.names),
        thresholds=tuple(each.threshold for each in model.classes),
        accept=model.accept,
        patience=max(3, model.intake.window // 3),  # neighbouring windows are near copies
        provenance=model.provenance,
    )


def save(model: Model, path: str | Path) -> None:
    encoder = model.encoder
    groups = {"network": encoder.network.state_dict(), "encoder": {"junk": encoder.junk}}
    for index, each in enumerate(model.classes):
        autoassociator = each.autoassociator
        groups[f"class{index}"] = {
            "prototypes": autoassociator.prototypes,
            "readout": autoassociator.readout,
            "held_out_errors": each.held_out_errors,
            "samples": each.samples,
        }
        if autoassociator.polynomial:
            groups[f"polynomial{index}"] = vars(autoassociator.polynomial)
    parts = _Parts(
        model.recipe,
        encoder.preprocessing,
        encoder.network.architecture,
        encoder.widest_range,
        model.kernel,
        [each.flatness_limit for each in model.classes],
    )
    description = Description(CHECKPOINT_VERSION, make_card(model), msgspec.to_builtins(parts))
    tensors = {
        f"{group}/{name}": tensor.contiguous().clone()
        for group, members in groups.items()
        for name, tensor in members.items()
    }
    header = {KEY: msgspec.json.encode(description).decode()}
    write_atomically(path, safetensors.torch.save(tensors, header))


def load(path: str | Path) -> Model:
    with open_checkpoint(path, "pt") as (description, file):
        card, parts = description.card, msgspec.convert(description.parts, _Parts)
        groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key in file.keys():  # noqa: SIM118, it is no dict
            group, _, name = key.partition("/")
            groups[group][name] = file.get_tensor(key).clone()  # not a view of the file
        network = FeatureNetwork(parts.architecture).freeze()
        network.load_state_dict(groups["network"])
        classes = []
        for index, name in enumerate(card.classes):
            own, terms = groups[f"class{index}"], groups[f"polynomial{index}"]
            polynomial = Polynomial(**terms) if terms else None
            classes.append(
                LearntClass(
                    name,
                    Autoassociator(parts.kernel, own["prototypes"], own["readout"], polynomial),
                    own["held_out_errors"],
                    card.thresholds[index],
                    parts.flatness_limits[index],
                    own["samples"],
                )
            )
    encoder = Encoder(parts.preprocessing, network, parts.widest_range, groups["encoder"]["junk"])
    return Model(
        card.kind, parts.recipe, encoder, parts.kernel, tuple(classes), card.accept, card.provenance
    )


def as_model(model: Model | str | Path) -> Model:
    return model if isinstance(model, Model) else load(model)
