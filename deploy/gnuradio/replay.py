"""A GNU Radio flowgraph that plays a file of float32 frames into a stock ZMQ sink, over and over.

Nothing here knows of kaadar. In your own flowgraph, put the same sink after the block that forms
the image or map.

    /usr/bin/python3 replay.py frames.f32 4096
    kaadar serve model.onnx --gnuradio tcp://127.0.0.1:5560 --gnuradio-type float32
"""

import argparse

from gnuradio import blocks, gr, zeromq

parser = argparse.ArgumentParser()
parser.add_argument("file")
parser.add_argument("values", type=int, help="in one frame")
parser.add_argument("--to", default="tcp://127.0.0.1:5560")
parser.add_argument("--rate", type=float, default=30, help="frames a second")
parser.add_argument("--push", action="store_true", help="a PUSH sink in place of PUB")
options = parser.parse_args()

vector_length = options.values  # so that every message holds whole frames
item_size = gr.sizeof_float * vector_length
sink = zeromq.push_sink if options.push else zeromq.pub_sink

flowgraph = gr.top_block()
flowgraph.connect(
    blocks.file_source(item_size, options.file, repeat=True),
    blocks.throttle(item_size, options.rate),
    sink(gr.sizeof_float, vector_length, options.to, pass_tags=False),
)
flowgraph.run()
