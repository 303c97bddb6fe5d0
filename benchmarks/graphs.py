"""The exported graph beside the A-ConvNet layer plan, in the same onnxruntime on one thread.

python benchmarks/graphs.py model.onnx FOLDER_OF_CHIPS
"""

import sys
import time
from functools import cache
from itertools import cycle
from pathlib import Path

import numpy as np

from common import hardware, markdown, read_chips
from kaadar import Classifier
from kaadar.model.session import open_session

BATCH = 32


@cache
def a_convnet_graph():
    """With its initial weights, which do not affect its speed."""
    import spox
    import spox.opset.ai.onnx.v17 as op
    from torch import nn

    from baselines import a_convnet

    values = inputs = spox.argument(spox.Tensor(np.float32, ("N", 1, 88, 88)))
    for layer in a_convnet(10).requires_grad_(False):
        if isinstance(layer, nn.Conv2d):
            values = op.conv(values, op.const(layer.weight.numpy()), op.const(layer.bias.numpy()))
        elif isinstance(layer, nn.MaxPool2d):
            values = op.max_pool(values, kernel_shape=[2, 2], strides=[2, 2])[0]
        elif isinstance(layer, nn.ReLU):
            values = op.relu(values)
    graph = spox.build({"frames": inputs}, {"logits": op.flatten(values)})
    graph.ir_version = 8
    for node in graph.graph.node:  # unused indices would keep pooling off its fast path
        del node.output[1:]
    return graph.SerializeToString()


def microseconds(run, frames, batch, seconds=0.3):
    batches = cycle([frames[i : i + batch] for i in range(0, len(frames) - batch + 1, batch)])
    times = [time.perf_counter()]
    while times[-1] - times[0] < seconds:
        run(next(batches))
        times.append(time.perf_counter())
    return 1e6 * np.median(np.diff(times)) / batch


def graph_times(model, chips):
    ours, cnn = open_session(Path(model).read_bytes()), open_session(a_convnet_graph())
    frames = chips[:256, None].astype(np.float32)
    wider = np.pad(frames, [(0, 0), (0, 0), (12, 12), (12, 12)], "reflect")
    runs = {
        "graph": (lambda x: ours.run(["nearest", "novelty"], {"frames": x}), frames),
        "Classifier": (Classifier(model).classify, frames),
        "A-ConvNet": (lambda x: cnn.run(None, {"frames": x}), wider),
    }
    return {
        f"{name}, {how}": microseconds(*run, batch)
        for how, batch in (("alone", 1), ("batched", BATCH))
        for name, run in runs.items()
    }


if __name__ == "__main__":
    times = graph_times(sys.argv[1], read_chips(sys.argv[2], 64)[0])
    rows = [[name, f"{value:.1f}"] for name, value in times.items()]
    print(f"{hardware()}\n\n{markdown(['µs a frame', ''], rows)}")
