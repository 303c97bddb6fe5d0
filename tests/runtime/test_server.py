import json
import os
import shutil
import signal
import socket
import subprocess
import urllib.request

import msgpack
import numpy as np
import pytest
import zmq

from helpers import KAADAR, labels_of, request, run, wait_until
from kaadar import Classifier, Client, Subscriber
from kaadar.errors import KaadarError
from kaadar.wire import protocol


def test_a_req_peer_gets_its_answer(server, connect, chips):
    peer = connect(server.frames, zmq.REQ)
    assert peer.ask(b"junk")["error"]["code"] == "malformed"
    assert peer.ask(request(chips[0]))["decisions"][0]["nearest"] == "car"


def test_extra_parts_and_large_messages_are_refused_and_the_connection_lives(
    server, connect, chips
):
    peer = connect(server.frames)
    assert "not 300" in peer.ask(*[b"x"] * 300)["error"]["message"]
    assert peer.ask(bytes(protocol.MAX_MESSAGE_BYTES + 1))["error"]["code"] == "too_large"
    assert peer.ask(request(chips[0]))["decisions"][0]["nearest"] == "car"
    assert peer.operate("sync") == {"v": 1, "decided": 1, "refused": 2, "shed": 0}


def test_the_handshake_answers_even_a_repeated_nonce_with_counts_and_labels(server, connect, chips):
    with Subscriber(server.decisions), Client(server.frames, "mast") as client:
        for chip in chips[:6]:
            client.classify(chip)
    for _ in range(2):
        peer = connect(server.decisions, zmq.SUB)
        peer.socket.subscribe("~sync/same")
        assert peer.socket.recv() == b"~sync/same"
        welcome = peer.receive()
        assert welcome["topics"]["decision/mast/"]["n"] == 6
        assert [(e["stream"], e["label"]) for e in welcome["events"]] == [("mast", "car")]


def test_status_is_published_and_counted(server, connect):
    peer = connect(server.decisions, zmq.SUB)
    peer.socket.subscribe("status")
    first, second = (msgpack.unpackb(peer.socket.recv_multipart()[1]) for _ in range(2))
    assert (second["n"], second["epoch"]) == (first["n"] + 1, first["epoch"])
    assert second["card"]["classes"] == ["car", "carrier", "tank", "truck"]


def test_status_shows_each_streams_unknown_share(server, chips):
    with Client(server.frames, "mast\x1b[2J") as client:
        labels = labels_of(client.stream([*chips[:6], np.ones((64, 64)), np.ones((64, 64))]))
    status = json.loads(run("status", server.frames, "--json").stdout)
    assert status["streams"]["mast\x1b[2J"]["unknown_share"] == pytest.approx(
        labels.count(None) / 8
    )
    assert status["counters"]["decided"] == 8
    assert 0 < status["latency_ms"]["p50"] <= status["latency_ms"]["p99"]
    assert "mast\\x1b[2J" in run("status", server.frames).stdout


def test_status_fails_without_a_server(tmp_path):
    assert "is `kaadar serve` running" in run("status", f"ipc://{tmp_path}/none", code=1).stderr


def test_peers_that_never_read_hold_nobody_up(serve, connect, chips, tmp_path):
    server = serve(frames=f"ipc://{tmp_path}/f", decisions=f"ipc://{tmp_path}/d")
    stuck = connect(server.decisions, zmq.SUB, rcvhwm=1)
    stuck.socket.subscribe("")
    deaf, message = connect(server.frames, rcvhwm=1), request(chips[0].astype(np.uint8))
    with Client(server.frames) as client:
        for _ in range(8000):
            deaf.socket.send(message)
        wait_until(lambda: client.status()["counters"]["decided"] == 8000)
        assert client.status()["counters"]["undelivered_answers"] > 0
        assert client.classify(chips[0]).nearest == "car"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_it_stops_cleanly_and_removes_its_socket_files(serve, tmp_path, number):
    server = serve(frames=f"ipc://{tmp_path}/f", decisions=f"ipc://{tmp_path}/d")
    server.process.send_signal(number)
    assert server.process.wait(20) == 0
    assert list(tmp_path.iterdir()) == []


def test_ipc_paths_are_neither_stolen_nor_destroyed(serve, tmp_path, chips):
    (tmp_path / "notes").write_text("precious")
    first = serve(frames=f"ipc://{tmp_path}/f")
    for path, cause in (
        ("notes", "not a socket"),
        ("f", "another server"),
        ("x" * 120, "107 bytes"),
    ):
        with pytest.raises(KaadarError, match=cause):
            serve(frames=f"ipc://{tmp_path}/{path}")
    assert (tmp_path / "notes").read_text() == "precious"
    first.process.kill()
    first.process.wait()
    with Client(serve(frames=first.frames).frames) as client:  # the dead server's file is reused
        assert client.classify(chips[0]).nearest == "car"


def test_a_busy_port_and_a_bad_endpoint_are_named(server, serve):
    with pytest.raises(KaadarError, match="Address already in use"):
        serve(frames=server.frames)
    with pytest.raises(KaadarError, match="no endpoint like"):
        serve(frames="5555")


def test_a_replaced_file_is_swapped_in_and_a_bad_one_is_not(
    serve, live_file, other_onnx_file, chips
):
    server, old, new = (
        serve(model=live_file),
        Classifier(live_file).id,
        Classifier(other_onnx_file).id,
    )
    with Client(server.frames) as client:
        live_file.write_bytes(other_onnx_file.read_bytes()[:9000])
        assert "not a whole ONNX file" in wait_until(lambda: client.status()["problems"])[0]
        assert client.classify(chips[0]).model == old
        shutil.copy(other_onnx_file, live_file)
        wait_until(lambda: client.classify(chips[0]).model == new)
        wait_until(lambda: not client.status()["problems"])


def test_sighup_loads_the_file_again(server):
    server.process.send_signal(signal.SIGHUP)
    with Client(server.frames) as client:
        assert wait_until(lambda: client.status()["counters"]["swaps"]) == 1


def test_logs_cannot_be_flooded(server, connect):
    peer = connect(server.frames)
    for number in range(500):
        peer.ask(request(np.ones((64, 64)), stream=f"forged\nline/{number}"))
    server.stop()
    assert len(server.log) < 20
    assert "500 refused" in server.log[-1]


def test_metrics_hold_the_counters_and_keep_names_as_text(serve, chips):
    parser = pytest.importorskip("prometheus_client.parser")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server, name = serve("--metrics", str(port)), 'a"}\nkaadar_healthy 0'

    def scrape():
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as page:
            families = parser.text_string_to_metric_families(page.read().decode())
        return {sample.name: sample for family in families for sample in family.samples}

    with Client(server.frames, name) as client:
        list(client.stream(chips[:5]))
    wait_until(lambda: scrape()["kaadar_decided_total"].value == 5)
    assert scrape()["kaadar_unknown_share"].labels == {"stream": name}
    assert scrape()["kaadar_healthy"].value == 1


def test_the_environment_sets_options_and_systemd_is_notified(onnx_file, tmp_path, cleanup):
    manager = cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    manager.bind(str(tmp_path / "notify"))
    manager.settimeout(20)
    settings = {
        "NOTIFY_SOCKET": str(tmp_path / "notify"),
        "KAADAR_MODEL": str(onnx_file),
        "KAADAR_FRAMES": f"ipc://{tmp_path}/f",
        "KAADAR_DECISIONS": f"ipc://{tmp_path}/d",
        "KAADAR_MAX_AGE": "0.25",
    }
    process = cleanup.enter_context(subprocess.Popen([*KAADAR, "serve"], env=os.environ | settings))
    cleanup.callback(process.kill)
    assert [manager.recv(99) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
    with Client(settings["KAADAR_FRAMES"]) as client:
        assert client.status()["limits"]["max_age_seconds"] == 0.25
    process.terminate()
    wait_until(lambda: manager.recv(99) == b"STOPPING=1")


def test_every_serve_option_has_a_variable():
    from kaadar.cli.serve import command

    assert all(option.envvar == f"KAADAR_{option.name.upper()}" for option in command.params)
