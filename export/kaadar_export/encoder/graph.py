"""`kaadar_train.features.encoder`, as a graph."""

import numpy as np
import spox

from kaadar.model.card import Precision
from kaadar.model.session import INPUT
from kaadar_export.encoder.centring import centre
from kaadar_export.encoder.network import convolves_in_integers, encode, quantises
from kaadar_export.encoder.preprocessing import preprocess
from kaadar_export.halves import CONTRAST, ENCODER, FEATURES, GraphEncoder, build_half
from kaadar_train.features.centring import Centring
from kaadar_train.features.encoder import NetworkEncoder


def compile_encoder(encoder: NetworkEncoder, precision: Precision) -> GraphEncoder:
    precision = "int8" if quantises(encoder, precision) else "float32"
    inputs = spox.argument(spox.Tensor(np.float32, ("N", *encoder.intake.input_shape)))
    plan = encoder.preprocessing
    if isinstance(plan, Centring):
        maps, contrast = centre(inputs, plan, not convolves_in_integers(encoder, precision))
    else:
        maps, contrast = preprocess(inputs, plan)
    outputs = {FEATURES: encode(maps, encoder, precision), CONTRAST: contrast}
    return GraphEncoder(build_half(ENCODER, {INPUT: inputs}, outputs), encoder.intake, precision)
