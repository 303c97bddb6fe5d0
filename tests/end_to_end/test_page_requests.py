"""What the page's server lets in, and what its changes do to the model, with no browser."""

import http.client
import json
import random
import shutil
import socket
import threading
import time
from contextlib import closing, suppress
from urllib.parse import urlsplit
from urllib.request import urlopen

import numpy as np
import psutil
import pytest

from hands import events_of, performance
from helpers import labels_of, run, wait_until, without_modules
from kaadar import Classifier, Client
from kaadar.cli import EXTRAS

PASSWORD = "correct horse"


class Page:
    def __init__(self, server):
        self.server, self.port = server, urlsplit(server.page).port

    def ask(self, path, body=None, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        content = body if isinstance(body, bytes | None) else json.dumps(body)
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, 30)) as link:
            headers = {"Content-Type": "application/json", **headers}
            link.request("GET" if body is None else "POST", path, content, headers)
            response = link.getresponse()
            return response.status, response.read()

    def do(self, action, code=200, **arguments):
        status, text = self.ask(f"/api/{action}", arguments)
        assert status == code, text
        return text.decode()

    def state(self):
        return json.loads(self.ask("/api/state")[1])

    def send(self, frames):
        """Returns once the page has had them too."""
        before = self._frames_seen()
        with Client(self.server.frames, "sensor") as client:
            decisions = list(client.stream(frames))
        wait_until(lambda: self._frames_seen() == before + len(frames))
        return decisions

    def _frames_seen(self):
        with urlopen(f"{self.server.page}/api/updates") as updates:
            live = next(line for line in updates if line.startswith(b'data: {"streams"'))
        return sum(each["count"] for each in json.loads(live[5:])["streams"])

    def record(self, frames, **lesson):
        self.do("begin", **lesson)
        self.send(frames)

    def learn_and_accept(self):
        self.do("learn")
        self.do("accept")


@pytest.fixture
def open_page(serve, tmp_path):
    def start(model, *options):
        live = tmp_path / "live.onnx"
        if not live.exists():
            shutil.copy(model, live)
        return Page(serve("--web", "0", *options, model=live)), live

    return start


def test_other_sites_and_odd_requests_are_refused(open_page, onnx_file):
    page, live = open_page(onnx_file)
    assert page.ask("/api/model") == (200, live.read_bytes())
    assert page.ask("/", Host=f"localhost:{page.port}")[0] == 200
    for code, path, body, headers in (
        (403, "/", None, {"Host": "elsewhere.example"}),
        (403, "/api/state", None, {"Host": "127.0.0.1.elsewhere.example"}),
        (403, "/api/state", None, {"Host": "["}),
        (403, "/api/updates", None, {"Origin": "http://elsewhere.example"}),
        (403, "/api/remove", {"name": "car"}, {"Origin": "http://127.0.0.1:1"}),
        (403, "/api/remove", {"name": "car"}, {"Origin": "null"}),
        (403, "/api/state", None, {"X_Forwarded_For": "192.0.2.1"}),
        (415, "/api/remove", {"name": "car"}, {"Content_Type": "text/plain"}),
        (413, "/api/remove", {"name": "c" * 20_000}, {}),
        (400, "/api/remove", {"name": 1}, {}),
        (400, "/api/remove", b"[" * 9000, {}),
        (400, "/api/remove", b'{"name": "\xff"}', {}),
        (404, "/api/perform", {"name": "tap"}, {}),
        (404, "/static/%2e%2e/desk.py", None, {}),
        (409, "/api/remove", {"name": "bus"}, {}),
        (409, "/api/tune", {"name": "car", "sensitivity": 0}, {}),
        (409, "/api/begin", {"name": "a\nb"}, {}),
        (409, "/api/accept", {}, {}),
        (409, "/api/undo", {}, {}),
    ):
        assert page.ask(path, body, **headers)[0] == code, (path, headers)
    assert 429 in (page.ask("/api/cancel", {})[0] for _ in range(5000))
    assert live.read_bytes() == onnx_file.read_bytes()
    assert "Traceback" not in "".join(page.server.log)


def test_the_page_is_closed_beyond_loopback_until_it_has_a_password(open_page, onnx_file):
    sockets = "--frames", "tcp://127.0.0.1:*", "--decisions", "tcp://127.0.0.1:*"
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for options, cause in (
            (["--web", "0.0.0.0:0", "--insecure"], "needs a password"),
            (["--web", "0", "--web-name", "radar.example"], "needs a password"),
            (["--web", "0", "--web-password", "short"], "8 characters"),
            (["--web", "page"], "takes a port"),
            (["--web", taken.getsockname()[1]], "already in use"),
        ):
            result = without_modules([], "serve", onnx_file, *sockets, *options)
            assert (result.returncode, cause in result.stderr) == (1, True), result.stderr
    assert "kaadar[web]" in without_modules(EXTRAS, "serve", onnx_file, *sockets, "--web", 0).stderr

    page, _ = open_page(onnx_file, "--web-password", PASSWORD, "--web-name", "radar.example")
    for path in ("state", "updates", "model", "pictures/1"):
        assert page.ask(f"/api/{path}", Cookie="kaadar=9999999999.00")[0] == 401
    assert page.ask("/api/remove", {"name": "car"})[0] == 401
    token = {"Authorization": f"Bearer {PASSWORD}"}
    for host, code in (("192.0.2.7:80", 200), ("radar.example", 200), ("other.example", 403)):
        assert page.ask("/api/state", Host=host, **token)[0] == code
    assert page.ask("/api/cancel", {}, Origin="https://radar.example", **token)[0] == 200
    guesses = [page.ask("/login", {"password": str(number)})[0] for number in range(12)]
    assert (guesses[0], guesses[-1]) == (401, 429)


def test_an_object_is_taught_and_an_unknown_is_dismissed(open_page, onnx_file, aircraft, test_set):
    page, live = open_page(onnx_file)
    page.record(aircraft[::2], name="aircraft")
    page.learn_and_accept()
    assert labels_of(page.send(aircraft[1::2])).count("aircraft") >= 27
    assert np.mean(labels_of(page.send(test_set[0])) == test_set[1]) >= 0.95

    page.record(test_set[0][:50], name=None)
    page.do("learn")
    assert "car would fall" in page.state()["account"]["harms"][0]
    assert "car would fall" in page.do("accept", code=409)
    page.do("cancel")
    page.do("undo")
    assert live.read_bytes() == onnx_file.read_bytes()

    page.send(aircraft)
    unknowns = wait_until(lambda: [e for e in page.state()["review"] if e["label"] is None])
    assert page.ask(f"/api/pictures/{unknowns[0]['id']}")[1].startswith(b"\x89PNG")
    page.do("name", examples=[unknowns[0]["id"]], name=None)
    page.do("accept")
    assert Classifier(live).card.provenance["negatives"] == "learnt"


def test_a_dismissed_motion_stops_firing_and_a_named_one_joins_its_class(open_page, gesture_file):
    page, live = open_page(gesture_file)
    names, wiggles = ["tap", "swipe_left", "double_tap"] * 3, performance(*["wiggle"] * 6)[0]
    page.record(wiggles, name="double_tap")
    page.learn_and_accept()
    frames = performance(*names, "wiggle", seed=8)[0]
    assert labels_of(events_of(Classifier(live), frames)) == [*names, "double_tap"]

    page.do("undo")
    page.do("tune", name="double_tap", sensitivity=3.0)
    false = events_of(Classifier(live), wiggles)
    known = {each["id"] for each in page.state()["review"]}
    page.send(wiggles)

    def fired():
        new = [e["id"] for e in page.state()["review"] if e["label"] and e["id"] not in known]
        return new if len(new) == len(false) else None

    page.do("name", examples=wait_until(fired), name=None)
    page.do("accept")
    assert events_of(Classifier(live), wiggles) == []
    assert labels_of(events_of(Classifier(live), frames)) == names


def test_a_model_that_was_replaced_meanwhile_is_not_overwritten(open_page, onnx_file, aircraft):
    page, live = open_page(onnx_file)
    page.do("remove", name="car")
    page.record(aircraft[:20], name="aircraft")
    page.do("learn")
    run("calibrate", live, "--sensitivity", "tank=0.9", "-o", live)
    theirs = live.read_bytes()
    page.do("accept", code=409)
    wait_until(lambda: page.state()["model"]["undo"] is None)
    assert live.read_bytes() == theirs


def test_killing_at_any_moment_leaves_a_model_and_its_history(open_page, onnx_file):
    chance = random.Random(0)
    for _ in range(4):
        page, live = open_page(onnx_file)

        def tune(page=page):
            with suppress(OSError, http.client.HTTPException):
                while True:
                    page.ask("/api/tune", {"name": "car", "sensitivity": chance.uniform(0.8, 1)})

        before, changer = Classifier(live).id, threading.Thread(target=tune)
        changer.start()
        wait_until(lambda before=before, live=live: Classifier(live).id != before)
        time.sleep(chance.uniform(0, 0.4))  # the moment is what is being varied
        server = psutil.Process(page.server.process.pid)
        for process in (*server.children(), server):
            process.kill()
        changer.join()
        assert Classifier(live).card.classes == Classifier(onnx_file).card.classes
    page, live = open_page(onnx_file)
    while page.state()["model"]["undo"]:
        page.do("undo")
    assert live.read_bytes() == onnx_file.read_bytes()


def test_a_stalled_or_dead_page_costs_no_frame(open_page, onnx_file, chips):
    page, _ = open_page(onnx_file)
    server = psutil.Process(page.server.process.pid)
    (child,), memory = server.children(), server.memory_info().rss
    child.suspend()
    with Client(page.server.frames) as client:
        assert len(list(client.stream(np.tile(chips, (50, 1, 1))))) == 50 * len(chips)  # 160 MB
    assert server.memory_info().rss < memory + 100 * 2**20
    child.kill()

    def is_back():
        with suppress(OSError):
            return page.state()["problems"] == []

    wait_until(is_back, pause=0.1)
    (child,) = server.children()
    server.kill()
    wait_until(lambda: not child.is_running() or child.status() == "zombie")


def test_an_old_model_is_shown_but_cannot_be_taught(open_page, onnx_file):
    page, _ = open_page(onnx_file.with_name("version-1.onnx"))
    assert "Export its checkpoint again" in page.state()["model"]["obstacle"]
    assert "Export its checkpoint again" in page.do("begin", code=409, name="new")
