"""Send the frames in a .npy file and print their decisions, without importing kaadar.

python producer.py frames.npy [ENDPOINT]
"""

import sys
import time

import msgpack
import numpy as np
import zmq

socket = zmq.Context().socket(zmq.DEALER)
socket.rcvtimeo, socket.linger = 10_000, 0  # fail rather than hang when no server is there
socket.connect(sys.argv[2] if len(sys.argv) > 2 else "tcp://127.0.0.1:5555")

for seq, frame in enumerate(np.load(sys.argv[1])):
    request = {
        "v": 1,
        "stream": "python-example",
        "seq": seq,
        "time": time.time(),
        "dtype": frame.dtype.name,
        "shape": frame.shape,
        "data": frame.astype(frame.dtype.newbyteorder("<")).tobytes(),
    }
    socket.send(msgpack.packb(request))
    answer = msgpack.unpackb(socket.recv())
    if "error" in answer:
        sys.exit(answer["error"]["message"])
    for decision in answer["decisions"]:
        print(decision["seq"], decision["label"] or decision["state"])
