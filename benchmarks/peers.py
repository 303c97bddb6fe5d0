"""The servers that kaadar is compared with. Each runs the same file with the same settings.

python peers.py NAME MODEL PORT
"""

import os
import sys

NAME, MODEL, PORT = sys.argv[1:4]
ENDPOINT = f"tcp://127.0.0.1:{PORT}"
os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENBLAS_NUM_THREADS="1")


def load():
    import numpy as np
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(MODEL, options, providers=["CPUExecutionProvider"])

    def decide(data):
        frames = np.frombuffer(data, np.uint8).reshape(-1, 1, 64, 64).astype(np.float32)
        nearest, novelty = session.run(["nearest", "novelty"], {"frames": frames})
        return list(zip(nearest.tolist(), novelty.tolist(), strict=True))

    return decide


def echo():
    import zmq

    socket = zmq.Context().socket(zmq.ROUTER)
    socket.bind(ENDPOINT)
    while True:
        identity, _ = socket.recv(), socket.recv()
        socket.send(identity, zmq.SNDMORE)
        socket.send(b"\x80")


def plain():
    import msgpack
    import zmq

    decide, socket = load(), zmq.Context().socket(zmq.REP)
    socket.bind(ENDPOINT)
    while True:
        socket.send(msgpack.packb(decide(msgpack.unpackb(socket.recv())["data"])[0]))


def image_hub():
    import imagezmq
    import msgpack

    decide, hub = load(), imagezmq.ImageHub(ENDPOINT)
    while True:
        hub.send_reply(msgpack.packb(decide(hub.recv_image()[1])[0]))


if NAME.startswith("mosec"):
    import mosec
    import msgpack

    class Worker(mosec.Worker):
        def __init__(self):
            super().__init__()
            self.decide = load()

        def deserialize(self, data):
            return data

        def serialize(self, data):
            return msgpack.packb(data)

        def forward(self, data):
            return self.decide(b"".join(data)) if isinstance(data, list) else self.decide(data)[0]


def mosec_server():
    os.environ.update(MOSEC_ADDRESS="127.0.0.1", MOSEC_PORT=PORT, MOSEC_LOG_LEVEL="error")
    server = mosec.Server()
    if NAME == "mosec, batching":
        server.append_worker(Worker, max_batch_size=32, max_wait_time=1)
    else:
        server.append_worker(Worker)
    server.run()


if __name__ == "__main__":
    {"echo": echo, "plain loop": plain, "imagezmq": image_hub}.get(NAME, mosec_server)()
