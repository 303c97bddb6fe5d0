import itertools
import re
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import kubernetes_validate
import numpy as np
import pytest
import yaml

from helpers import ROOT, labels_of, needs, spawn
from kaadar import Client, Subscriber

CLIENTS = ROOT / "deploy" / "clients"


@pytest.fixture
def background(cleanup):
    def start(*command):
        process = cleanup.enter_context(spawn(*command))
        cleanup.callback(process.kill)
        return process

    return start


def test_the_python_examples_need_nothing_from_kaadar(
    server, classifier, chips, tmp_path, background
):
    np.save(tmp_path / "a.npy", chips[::20].astype(">f4"))
    wanted = [f"{d.seq} {d.label or d.state}" for d in classifier.classify(chips[::20])]
    subscriber = background(sys.executable, CLIENTS / "subscriber.py", server.decisions)
    assert subscriber.stdout.readline() == "subscribed\n"
    producer = background(
        sys.executable, CLIENTS / "producer.py", tmp_path / "a.npy", server.frames
    )
    assert producer.communicate()[0].splitlines() == wanted
    assert [subscriber.stdout.readline() for _ in wanted] == [
        f"'python-example' {w}\n" for w in wanted
    ]


@needs("cc", "gcc")
@needs("pkg-config", "pkg-config")
def test_the_c_producer(server, chips, tmp_path):
    is_new = subprocess.call(["pkg-config", "--exists", "msgpack-c"]) == 0
    flags = subprocess.run(
        ["pkg-config", "--cflags", "--libs", "libzmq", "msgpack-c" if is_new else "msgpack"],
        capture_output=True,
    )
    if flags.returncode:
        pytest.skip("needs the libzmq3-dev and libmsgpack-dev packages")
    build = ["cc", "-Wall", "-Werror", CLIENTS / "producer.c", "-o", tmp_path / "producer"]
    subprocess.run([*build, *flags.stdout.split()], check=True)
    frames = np.stack([chip * (255 / chip.max()) for chip in chips[[0, -1]]]).astype(np.uint8)
    output = subprocess.check_output([tmp_path / "producer", server.frames], input=frames.tobytes())
    first, second = output.decode().splitlines()
    assert '"nearest"=>"car"' in first
    assert '"nearest"=>"truck"' in second


@needs("systemd-analyze", "systemd")
@pytest.mark.parametrize("name", ["kaadar", "kaadar-mqtt"])
def test_the_systemd_units_verify(name):
    unit = ROOT / f"deploy/systemd/{name}.service"
    result = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")


def test_the_kubernetes_manifest_fits_the_schemas():
    resources = list(yaml.safe_load_all((ROOT / "deploy/kubernetes/kaadar.yaml").read_text()))
    assert [each["kind"] for each in resources] == ["Service", "Service", "StatefulSet"]
    for each in resources:
        kubernetes_validate.validate(each, "1.32", strict=True)


@pytest.fixture
def service(cleanup):
    """What a Kubernetes Service does: hand each new connection to the next replica."""

    def pump(source, target):
        with suppress(OSError):
            while data := source.recv(2**16):
                target.sendall(data)

    def accept(listener, ports):
        with suppress(OSError):
            for port in itertools.cycle(ports):
                near = cleanup.enter_context(listener.accept()[0])
                far = cleanup.enter_context(socket.create_connection(("127.0.0.1", port)))
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=pump, args=ends, daemon=True).start()

    def start(endpoints):
        listener = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
        ports = [int(endpoint.rpartition(":")[2]) for endpoint in endpoints]
        threading.Thread(target=accept, args=(listener, ports), daemon=True).start()
        return f"tcp://127.0.0.1:{listener.getsockname()[1]}"

    return start


def test_streams_spread_over_replicas_and_one_subscriber_sees_all(serve, service, chips, cleanup):
    replicas = [serve(), serve()]
    endpoint = service([replica.frames for replica in replicas])
    with Subscriber([replica.decisions for replica in replicas], events=True) as subscriber:
        clients = [cleanup.enter_context(Client(endpoint, f"mast-{n}")) for n in range(6)]
        for chip, client in itertools.product(chips[:10], clients):
            client.classify(chip)
        events = list(itertools.islice(subscriber, 6))
    assert sorted(event.stream for event in events) == [client.name for client in clients]
    assert set(labels_of(events)) == {"car"}
    for replica in replicas:
        with Client(replica.frames) as client:
            assert [each["frames"] for each in client.status()["streams"].values()] == [10] * 3


def test_the_unit_keeps_its_model_where_the_page_may_replace_it():
    unit = (ROOT / "deploy/systemd/kaadar.service").read_text()
    state = re.search("^StateDirectory=(.+)", unit, re.M)[1]
    assert Path(re.search("KAADAR_MODEL=(.+)", unit)[1]).parent == Path("/var/lib", state)
