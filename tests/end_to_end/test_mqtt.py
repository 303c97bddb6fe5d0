"""The bridge between a real server and a real Mosquitto."""

import json
import re
import shutil
import socket
import subprocess
from contextlib import suppress

import jinja2
import paho.mqtt.client as mqtt
import pytest

from hands import performance
from helpers import KAADAR, needs, run, spawn, wait_until
from kaadar import Client

pytestmark = needs("mosquitto", "mosquitto")

# Home Assistant drops a message on any other topic.
DISCOVERY = r"homeassistant/(\w+)/[a-zA-Z0-9_-]+/[a-zA-Z0-9_-]+/config"
BRIDGE = "kaadar/@bridge/availability"


class Mosquitto:
    """A broker that keeps nothing over a restart, and a listener to all that it carries."""

    def __init__(self, folder, cleanup, more=""):
        with (
            socket.create_server(("127.0.0.1", 0)) as first,
            socket.create_server(("127.0.0.1", 0)) as second,
        ):
            self.port, self.other_port = first.getsockname()[1], second.getsockname()[1]
        self._settings, self._cleanup = folder / "mosquitto.conf", cleanup
        self._settings.write_text(
            f"per_listener_settings true\nuser root\nlistener {self.port} 127.0.0.1\n"
            f"allow_anonymous true\nlistener {self.other_port} 127.0.0.1\n{more}"
        )
        self.start()

    def start(self):
        command = ["mosquitto", "-c", self._settings]
        self.process = self._cleanup.enter_context(subprocess.Popen(command))
        self._cleanup.callback(self.process.kill)
        self.messages = self.listen()

    def listen(self):
        listener, messages, ready = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2), [], []
        listener.on_message = lambda *given: messages.append((given[2].topic, given[2].payload))
        listener.on_subscribe = lambda *_: ready.append(True)

        def connected():
            with suppress(ConnectionRefusedError):
                return listener.connect("127.0.0.1", self.port) == 0

        wait_until(connected)
        listener.subscribe("#")
        listener.loop_start()
        self._cleanup.callback(listener.loop_stop)
        self._cleanup.callback(listener.disconnect)
        wait_until(lambda: ready)
        return messages

    def holds(self, topic, payload):
        wait_until(lambda: dict(self.messages).get(topic) == payload.encode())

    def entities(self):
        found = ((re.fullmatch(DISCOVERY, t), p) for t, p in dict(self.messages).items())
        return {match[1]: json.loads(payload) for match, payload in found if match and payload}

    def payloads(self, topic):
        return [json.loads(payload) for own, payload in self.messages if own == topic]


@pytest.fixture
def bridge(cleanup):
    def start(*arguments):
        process = cleanup.enter_context(spawn(*KAADAR, "mqtt", *arguments))
        cleanup.callback(process.kill)
        return process

    return start


def test_gestures_are_events_that_outlive_no_restart(
    serve, gesture_file, bridge, tmp_path, cleanup
):
    broker, live = Mosquitto(tmp_path, cleanup), shutil.copy(gesture_file, tmp_path / "a.onnx")
    server, base = serve("--hold", "0.5", model=live), "kaadar/hall%20%231"
    process = bridge(f"127.0.0.1:{broker.port}", server.decisions)
    client = cleanup.enter_context(Client(server.frames, "hall #1"))
    rest = performance("tap")[0][:2]

    def rest_until(condition):
        wait_until(lambda: list(client.stream(rest)) and condition(), pause=0.05)

    def is_online(topic):
        return dict(broker.messages).get(topic) == b"online"

    rest_until(lambda: is_online(f"{base}/availability"))
    entities = broker.entities()
    assert entities.keys() == {"event", "binary_sensor"}
    assert entities["event"]["event_types"] == ["double_tap", "swipe_left", "swipe_right", "tap"]
    assert entities["binary_sensor"]["device_class"] == "motion"
    assert len({each["unique_id"] for each in entities.values()}) == 2
    for each in entities.values():
        assert (each["device"]["name"], each["availability_mode"]) == ("hall #1", "all")
        assert [own["topic"] for own in each["availability"]] == [BRIDGE, f"{base}/availability"]
    assert any("movement" in line for line in process.stderr)
    client.restart()
    list(client.stream(performance("tap", "tap")[0]))
    gestures = entities["event"]["state_topic"]
    wait_until(lambda: len(broker.payloads(gestures)) == 2)
    assert [each["event_type"] for each in broker.payloads(gestures)] == ["tap", "tap"]
    moving = entities["binary_sensor"]["state_topic"]
    wait_until(
        lambda: [p for t, p in broker.messages if t == moving] == [b"OFF", b"ON"] * 2 + [b"OFF"]
    )
    late = broker.listen()
    wait_until(lambda: BRIDGE in dict(late) and moving in dict(late))
    assert gestures not in dict(late)

    broker.process.kill()
    assert any("trying again" in line for line in process.stderr)
    list(client.stream(performance("swipe_left")[0]))
    broker.start()
    rest_until(lambda: is_online(BRIDGE) and is_online(f"{base}/availability"))
    assert (broker.entities(), broker.payloads(gestures)) == (entities, [])

    run("enroll", live, "--remove", "tap", "-o", live)
    rest_until(lambda: "tap" not in broker.entities()["event"]["event_types"])
    server.process.kill()
    broker.holds(f"{base}/availability", "offline")
    server.stop()
    serve(model=live, frames=server.frames, decisions=server.decisions)
    rest_until(lambda: is_online(f"{base}/availability"))
    process.kill()
    broker.holds(BRIDGE, "offline")
    bridge(f"127.0.0.1:{broker.port}", serve().decisions)
    broker.holds(f"{base}/availability", "offline")
    broker.holds(BRIDGE, "online")


@needs("openssl", "openssl")
def test_labels_are_sensors_behind_a_login_and_tls(server, chips, bridge, tmp_path, cleanup):
    key, certificate, users = (tmp_path / name for name in ("key.pem", "ca.pem", "users"))
    subprocess.run(
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=broker -addext "
        f"subjectAltName=IP:127.0.0.1 -keyout {key} -out {certificate}".split(),
        check=True,
    )
    subprocess.run(["mosquitto_passwd", "-c", "-b", users, "mast", "secret"], check=True)
    more = f"certfile {certificate}\nkeyfile {key}\npassword_file {users}\n"
    broker = Mosquitto(tmp_path, cleanup, more)
    address = f"mqtts://mast@127.0.0.1:{broker.other_port}"
    for options, cause in (
        (["--password", "secret"], "not trusted"),
        (["--ca", certificate, "--password", "guess"], "refused the login"),
    ):
        process = bridge(address, server.decisions, *options)
        assert (cause in process.communicate()[1], process.returncode) == (True, 1)

    process = bridge(address, server.decisions, "--ca", certificate, "--password", "secret")
    broker.holds(BRIDGE, "online")
    with Client(server.frames) as client:
        list(client.stream(chips[-10:]))
    topic = f"kaadar/{client.name}"
    broker.holds(f"{topic}/availability", "offline")  # the sensor has gone silent
    (sensor,) = broker.entities().values()
    template = jinja2.Template(sensor["value_template"])
    states = [template.render(value_json=each) for each in broker.payloads(sensor["state_topic"])]
    assert (sensor["state_topic"], states) == (topic, ["truck", "unknown"])
    process.terminate()
    assert process.wait() == 0
    broker.holds(BRIDGE, "offline")
    assert broker.entities() == {}  # a stream with no name leaves nothing behind
