"""Print every decision and notice lost messages, without importing kaadar.

python subscriber.py [ENDPOINT]
"""

import secrets
import sys

import msgpack
import zmq

socket = zmq.Context().socket(zmq.SUB)
socket.connect(sys.argv[1] if len(sys.argv) > 1 else "tcp://127.0.0.1:5556")
socket.subscribe("decision/")
socket.subscribe(f"~sync/{secrets.token_hex(8)}")  # last: its answer proves the one before

counts = {}  # topic -> (epoch, n)
while True:
    topic, body = socket.recv_multipart()
    topic, message = topic.decode(), msgpack.unpackb(body)
    if topic.startswith("~sync/"):
        print("subscribed", flush=True)
        continue
    epoch, n = counts.get(topic, (None, 0))
    if epoch == message["epoch"] and message["n"] > n + 1:
        print("missed", message["n"] - n - 1, "messages")
    counts[topic] = message["epoch"], message["n"]
    for decision in message["decisions"]:
        outcome = decision["label"] or decision["state"]
        print(repr(decision["stream"]), decision["seq"], outcome, flush=True)
