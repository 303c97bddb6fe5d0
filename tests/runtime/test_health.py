"""Healthy means serving: through bad keys, crowds, a want of descriptors and dying threads."""

import json
import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import pytest
import zmq

from helpers import KAADAR, needs, request, run, spawn, wait_until
from kaadar import Classifier, Client
from kaadar.errors import HandshakeError, KaadarError
from kaadar.wire.link import raise_descriptor_limit


def problems(client):
    return " ".join(client.status()["problems"])


@contextmanager
def no_descriptors_for_files(server):
    """Gives a function that leaves the server that many free descriptors."""
    pid = server.process.pid
    used = set(map(int, os.listdir(f"/proc/{pid}/fd")))
    first_free = next(number for number in range(len(used) + 1) if number not in used)
    before = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    try:
        yield lambda spare: resource.prlimit(
            pid, resource.RLIMIT_NOFILE, (first_free + spare, before[1])
        )
    finally:
        resource.prlimit(pid, resource.RLIMIT_NOFILE, before)


@pytest.fixture
def closed(serve, keys):
    server = serve("--key", keys / "server.key_secret", "--allow", keys / "allowed")
    server.keys = {"key": keys / "allowed/client.key_secret", "server_key": keys / "server.key"}
    return server


def test_no_file_in_the_key_folder_stops_the_authenticator(closed, keys, chips):
    whole = (keys / "stranger.key").read_bytes()
    for length in range(whole.index(b"public-key"), len(whole) - 3):
        (keys / "allowed" / f"cut-{length}.key").write_bytes(whole[:length])
    os.mkfifo(keys / "allowed" / "pipe.key")
    (keys / "allowed" / "folder.key").mkdir()
    stranger = {**closed.keys, "key": keys / "stranger.key_secret"}
    with Client(closed.frames, **stranger) as client, pytest.raises(HandshakeError, match="allow"):
        client.classify(chips[0])
    with Client(closed.frames, **closed.keys) as client:
        assert (client.classify(chips[0]).nearest, client.status()["healthy"]) == ("car", True)
    assert closed.stop() == 0


def test_the_authenticator_outlives_a_want_of_descriptors(closed, chips):
    with no_descriptors_for_files(closed) as leave:
        leave(1)
        with Client(closed.frames, **closed.keys, timeout=2) as client, pytest.raises(KaadarError):
            client.classify(chips[0])
    assert any("Too many open files" in line for line in closed.log)
    with Client(closed.frames, **closed.keys) as client:
        assert client.classify(chips[0]).nearest == "car"


def test_a_swap_that_failed_for_want_of_descriptors_is_tried_again(
    serve, live_file, other_onnx_file
):
    server = serve(model=live_file)
    with Client(server.frames) as client:
        client.status()
        with no_descriptors_for_files(server) as leave:
            leave(0)
            shutil.copy(other_onnx_file, live_file)
            wait_until(lambda: "Too many open files" in problems(client))
        wait_until(lambda: client.status()["model"] == Classifier(other_onnx_file).id)
        assert problems(client) == ""


@pytest.mark.parametrize("hard_limit", [1024, 4096])
@pytest.mark.parametrize("transport", ["ipc", "tcp"])
def test_a_crowd_of_idle_connections_ends_nothing(
    onnx_file, chips, tmp_path, cleanup, transport, hard_limit
):
    if raise_descriptor_limit() < 4096:
        pytest.skip("needs a hard limit of 4,096 open files")
    frames = f"ipc://{tmp_path}/f" if transport == "ipc" else "tcp://127.0.0.1:*"
    endpoints = ["--frames", frames, "--decisions", f"ipc://{tmp_path}/d"]

    def limit_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, hard_limit))

    server = spawn(*KAADAR, "serve", onnx_file, *endpoints, preexec_fn=limit_files)
    cleanup.callback(cleanup.enter_context(server).kill)
    frames = (
        next(line for line in server.stderr if "frames on" in line).split("on ")[1].split(",")[0]
    )
    family, address = socket.AF_UNIX, frames.partition("://")[2]
    if transport == "tcp":
        family, address = socket.AF_INET, ("127.0.0.1", int(address.rpartition(":")[2]))
    with Client(frames) as client:
        limit = client.status()["limits"]["connections"]
        crowd = [cleanup.enter_context(socket.socket(family)) for _ in range(1100)]
        for each in crowd:
            each.connect(address)
        wait_until(lambda: client.status()["connections"] == min(limit, 1101))
        assert ("turned away" in problems(client)) == (hard_limit == 1024)
        assert client.classify(chips[0]).nearest == "car"
        for each in crowd:
            each.close()
        wait_until(lambda: client.status()["connections"] == 1)
    with Client(frames) as newcomer:
        assert newcomer.status()["healthy"]


@pytest.mark.parametrize(("hard_limit", "outcome"), [(4096, "400 served"), (512, "ulimit -n")])
def test_many_clients_in_a_process_work_or_say_why_not(server, hard_limit, outcome):
    script = f"""
import resource, kaadar
resource.setrlimit(resource.RLIMIT_NOFILE, (min(1024, {hard_limit}), {hard_limit}))
try:
    clients = [kaadar.Client({server.frames!r}) for _ in range(400)]
    print(sum(client.status()["healthy"] for client in clients), "served")
except kaadar.KaadarError as error:
    print(error)
"""
    assert outcome in subprocess.check_output([sys.executable, "-c", script], text=True)


@pytest.mark.parametrize(
    ("patch", "name"),
    [
        ("from kaadar.server.sinks.recorder import Recorder as C; C._sort = None", "recorder"),
        ("from kaadar.server.reload import Reloader as C; C._load = None", "model loader"),
    ],
)
def test_a_dead_thread_makes_the_server_unhealthy(serve_patched, chips, tmp_path, patch, name):
    server, frames = serve_patched(patch, "--record", tmp_path / "kept")
    with Client(frames) as client:
        assert client.classify(chips[0]).nearest == "car"
        server.send_signal(signal.SIGHUP)
        wait_until(lambda: f"the {name} has stopped" in problems(client))
    assert not json.loads(run("status", frames, "--json", code=1).stdout)["healthy"]
    server.terminate()
    assert server.wait(20) == 0


def test_a_dead_authenticator_lets_nobody_in(serve_patched, keys):
    patch = "from kaadar.server.authentication import Authenticator as C; C._verdict = None"
    options = ["--key", keys / "server.key_secret", "--allow", keys / "allowed"]
    server, frames = serve_patched(patch, *options)
    stranger = {"key": keys / "stranger.key_secret", "server_key": keys / "server.key"}
    for _ in range(2):  # the first handshake kills it
        with Client(frames, timeout=0.5, **stranger) as client, pytest.raises(KaadarError):
            client.status()
    server.terminate()
    assert server.wait(20) == 0


def test_a_stream_that_is_all_refused_is_a_problem_until_it_is_mended(server, connect, chips):
    peer = connect(server.frames)
    with Client(server.frames) as client:
        peer.ask(request(np.ones((8, 8)), stream="mast"))
        assert "'mast' was decided: the frame is 1x8x8" in problems(client)
        assert client.status()["healthy"]
        peer.ask(request(chips[0], stream="mast", seq=1))
        assert problems(client) == ""


def test_idle_scrapers_take_neither_threads_nor_the_metrics(serve, cleanup):
    pytest.importorskip("prometheus_client")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    server = serve("--metrics", str(address[1]))
    idle = [cleanup.enter_context(socket.create_connection(address)) for _ in range(40)]
    assert idle[-1].recv(1) == b""
    assert len(os.listdir(f"/proc/{server.process.pid}/task")) < 30


def test_sigterm_finishes_what_is_queued_though_it_comes_in_bursts(server, connect, chips):
    peer = connect(server.frames)
    peer.operate("sync")
    server.process.terminate()
    for burst in np.arange(500).reshape(10, 50).tolist():
        time.sleep(0.02)  # the lull of a wireless link, which is what is tested
        for seq in burst:
            peer.socket.send(request(chips[0], seq=seq))
        assert [peer.receive()["decisions"][0]["seq"] for _ in burst] == burst
    assert server.process.wait(20) == 0


def test_req_with_correlation_is_answered_as_one_sender(serve, motion_file, connect):
    peer = connect(serve(model=motion_file).frames, zmq.REQ, req_correlate=1, req_relaxed=1)
    answers = [peer.ask(request(np.eye(16), seq=seq)) for seq in range(8)]
    assert answers[-1]["decisions"][0]["state"] != "filling"
    assert peer.operate("sync")["decided"] == 8


def test_any_envelope_comes_back(server, connect, chips):
    peer, envelope = connect(server.frames), [b"proxy", b"sensor-7", b""]
    peer.socket.send_multipart([*envelope, request(chips[0])])
    assert peer.socket.recv_multipart()[:-1] == envelope


def test_a_sensor_that_returns_under_its_routing_id_is_answered(server, connect, chips):
    for seq in range(2):  # the first connection stays open, as a half-open one would
        peer = connect(server.frames, routing_id=b"mast", rcvtimeo=5000)
        assert peer.ask(request(chips[0], seq=seq))["decisions"][0]["seq"] == seq


IPV6_HOST = """
import sys, numpy as np, kaadar
from kaadar.server.process import ServerProcess
for listen, hosts in {"sensor6": ["sensor6"], "*": ["sensor6", "[::1]", "localhost"]}.items():
    with ServerProcess(sys.argv[1], "--insecure", frames=f"tcp://{listen}:5555") as server:
        for host in hosts:
            with kaadar.Client(f"tcp://{host}:5555", timeout=3) as client:
                print(client.classify(np.ones((64, 64))).state)
"""


@needs("ip", "iproute2")
def test_ipv6_names_and_the_wildcard_work(onnx_file, tmp_path):
    """In namespaces of its own, with a loopback that has an IPv6 name."""
    (tmp_path / "hosts").write_text("127.0.0.1 localhost\n::1 sensor6\n")
    set_up = (
        f"mount --bind {tmp_path}/hosts /etc/hosts && ip link set lo up && ip -6 a | grep -q ::1"
    )
    apart = ["unshare", "--mount", "--net", "sh", "-c"]
    if subprocess.run([*apart, set_up], capture_output=True).returncode:
        pytest.skip("needs IPv6, and the right to make namespaces")
    command = [*apart, f'{set_up} && exec "$@"', "sh", sys.executable, "-c", IPV6_HOST, onnx_file]
    assert subprocess.check_output(command, text=True).split() == ["unknown"] * 4
