"""A model of raw frames through every interface: files, Python, the wire and the card's UDP."""

import json
import re
import socket
import sys

import numpy as np
import pytest

import kaadar_train
from captures import beat, cfg, datagrams, words, write_acconeer, write_infineon
from helpers import ROOT, labels_of, request, run, spawn, wait_until
from kaadar import Classifier, Client, KaadarError, Subscriber
from kaadar.errors import FrameError
from kaadar_export import enroll, export

PLACES = {"left": (1.0, -0.6), "right": (1.0, 0.6), "far": (1.8, 0.0)}


def scene(name, frames, seed=0):
    """A person who sways at one place. Left and right differ only in their phases."""
    random, (metres, angle) = np.random.default_rng(seed), PLACES[name]
    ranges, speeds = metres + random.uniform(-0.1, 0.1, frames), random.uniform(-1, 1, frames)
    return np.concatenate(
        [
            beat(*each, 1, angle=angle, seed=at)
            for at, each in enumerate(zip(ranges, speeds, strict=True))
        ]
    )


def raw(values):
    return np.frombuffer(words(values), "<i2").reshape(-1, 16, 4, 128)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("raw")
    (folder / "profile.cfg").write_text(cfg())
    for name in PLACES:
        (folder / "captures" / name).mkdir(parents=True)
        (folder / "captures" / name / "a.bin").write_bytes(words(scene(name, 200), reorder=True))
    options = "--radar", folder / "profile.cfg", "--recipe", "steps=150"
    run("train", folder / "captures", *options, "-o", folder / "model.kaa")
    run("export", folder / "model.kaa", "-o", folder / "model.onnx")
    return folder


@pytest.fixture(scope="module")
def new():
    return np.concatenate([scene(name, 10, seed=1) for name in PLACES]).round()


@pytest.fixture(scope="module")
def decided(folder, new):
    return Classifier(folder / "model.onnx").classify(raw(new))


def novelties(decisions):
    return pytest.approx([each.novelty for each in decisions], rel=0.02)


def predicted(folder, *arguments):
    lines = run("predict", folder / "model.onnx", *arguments, "--json").stdout.splitlines()
    return [json.loads(line)["novelty"] for line in lines]


def test_left_is_told_from_right_with_only_the_near_ranges(folder, decided):
    assert np.mean(np.array(labels_of(decided)) == np.repeat(list(PLACES), 10)) >= 0.9
    front_end = Classifier(folder / "model.onnx").card.front_end
    assert 2.0 < front_end.radar.ranges[front_end.bins - 1] < 4.0


def test_every_form_of_the_frames_decides_alike(folder, new, decided, tmp_path):
    classifier = Classifier(folder / "model.onnx")
    for frames in (new, raw(new).reshape(30, -1), raw(new).reshape(30, 16, 1, 4, 128)):
        assert [each.novelty for each in classifier.classify(frames)] == novelties(decided)
        np.save(tmp_path / "saved.npy", frames)
        assert predicted(folder, tmp_path / "saved.npy") == novelties(decided)
    (tmp_path / "a.bin").write_bytes(words(new))
    assert predicted(folder, tmp_path / "a.bin") == novelties(decided)
    (tmp_path / "a.bin").write_bytes(words(new, 4, q_first=False, bits=12, reorder=True))
    (tmp_path / "a.cfg").write_text(cfg(lanes=4, q_first=False, bits=12))
    assert predicted(folder, tmp_path / "a.bin") == novelties(decided)
    with pytest.raises(FrameError, match="raw TI frames of 16x4x128 int16"):
        classifier.classify(np.abs(new))


def test_a_recording_with_other_settings_is_refused(folder, onnx_file, new, tmp_path):
    model, path = folder / "model.onnx", tmp_path / "a.bin"
    path.write_bytes(words(new))
    assert "trained on formed" in run("predict", onnx_file, path, code=1).stderr
    (tmp_path / "a.cfg").write_text(cfg().replace("0 0 70 1", "0 0 35 1"))
    for command in (["predict", model], ["enroll", model, "--label", "x", "-o", tmp_path / "o"]):
        assert "range step is 0.2677 m and not 0.1338 m" in run(*command, path, code=1).stderr
    other = write_infineon(tmp_path / "other")
    assert "maker is Infineon and not TI" in run("predict", model, other, code=1).stderr


def test_recordings_keep_the_raw_frames_and_replay(folder, new, decided, serve, connect, tmp_path):
    server = serve("--record", tmp_path / "kept", model=folder / "model.onnx")
    with Client(server.frames) as client:
        assert [each.novelty for each in client.stream(raw(new))] == novelties(decided)
    assert connect(server.frames).ask(request(np.abs(new[0])))["error"]["code"] == "shape"
    server.stop()
    kept = [np.load(each)["frames"] for each in sorted((tmp_path / "kept").iterdir())]
    assert np.array_equal(np.concatenate(kept), raw(new))
    assert predicted(folder, tmp_path / "kept") == novelties(decided)
    assert "TI frames of 16x4x128" in run("inspect", tmp_path / "kept").stdout
    again = serve(model=folder / "model.onnx")
    assert "sent 30 frames" in run("send", tmp_path / "kept", "--to", again.frames).stdout


def test_python_trains_and_enrols_on_raw_frames(folder, new, tmp_path):
    frames = raw(np.concatenate([scene("left", 40), scene("far", 40)]))
    labels, settings = ["left"] * 40 + ["far"] * 40, folder / "profile.cfg"
    model = kaadar_train.train(frames, labels, radar=settings, max_range=3, recipe="steps=60")
    assert model.intake.shape == (3, 23, 16)
    export(enroll(model, raw(scene("right", 40)), "right", force=True), tmp_path / "a.onnx")
    nearest = [each.nearest for each in Classifier(tmp_path / "a.onnx").classify(raw(new))]
    assert np.mean(nearest == np.repeat(list(PLACES), 10)) >= 0.9


def card_address(server):
    return "127.0.0.1", int(re.search(r"DCA1000 on .*:(\d+)", "".join(server.log))[1])


def test_the_cards_stream_is_decided_and_every_frame_accounted_for(folder, new, decided, serve):
    server = serve("--dca1000", "127.0.0.1:0", model=folder / "model.onnx")
    address = card_address(server)
    sent = datagrams(words(new[:8]))
    sent[30:32] = sent[31], sent[30]
    with (
        Subscriber(server.decisions) as subscriber,
        Client(server.frames) as client,
        socket.socket(type=socket.SOCK_DGRAM) as card,
    ):
        # The first frame has a hole, and so has the last, which only silence shows.
        for capture, whole in ((sent[:3] + sent[4:-1], range(1, 7)), (sent + sent[-2:], range(8))):
            for datagram in capture:
                card.sendto(datagram, address)
            got = [subscriber.receive(timeout=20) for _ in whole]
            assert [(each.stream, each.seq) for each in got] == [("dca1000", n) for n in whole]
            assert [each.novelty for each in got] == novelties(decided[whole.start : whole.stop])
            wait_until(lambda: client.status()["counters"]["lost"] == 2)
        assert client.status()["counters"]["received"] == 14


def test_datagrams_that_are_not_the_cards_are_a_problem_until_a_frame_comes(folder, new, serve):
    server = serve("--dca1000", "127.0.0.1:0", model=folder / "model.onnx")
    random = np.random.default_rng(0)
    with Client(server.frames) as client, socket.socket(type=socket.SOCK_DGRAM) as card:
        card.connect(card_address(server))

        def is_a_problem_after(sent):
            for datagram in sent:
                card.send(datagram)
            return any("make no frames" in each for each in client.status()["problems"])

        wait_until(lambda: is_a_problem_after(random.bytes(1456) for _ in range(50)))
        wait_until(lambda: not is_a_problem_after(datagrams(words(new[:8]))))


def test_the_cards_address_lifts_no_guard(folder, serve):
    for model, options, endpoints, cause in [
        ({"model": folder / "model.onnx"}, "0.0.0.0:0", {}, "every interface"),
        ({"model": folder / "model.onnx"}, "4098", {}, "192.168.33.30:4098"),
        ({"model": folder / "model.onnx"}, "127.0.0.1:0", {"frames": "tcp://*:*"}, "--insecure"),
        ({}, "127.0.0.1:0", {}, "trained on TI's raw captures"),
    ]:
        with pytest.raises(KaadarError, match=cause):
            serve("--dca1000", options, **model, **endpoints)


FAKE_SDKS = {
    "ifxradarsdk/fmcw/types.py": "FmcwSequenceChirp = FmcwSimpleSequenceConfig = dict",
    "ifxradarsdk/fmcw/__init__.py": """
import numpy, unittest.mock
DeviceFmcw = unittest.mock.MagicMock()
frames = numpy.load("data/b/RadarIfxAvian_00/radar.npy").astype("f") / 2047.5 - 1
DeviceFmcw().__enter__().get_next_frame.side_effect = [*frames[:, None], SystemExit]
""",
    "acconeer/exptool.py": """
import h5py, unittest.mock
a121 = unittest.mock.MagicMock()
frames = h5py.File("data/b/1.h5")["sessions/session_0/group_0/entry_0/result/frame"][:]
results = [unittest.mock.Mock(frame=each["real"] + 1j * each["imag"]) for each in frames]
a121.Client.open().__enter__().get_next.side_effect = [*results, SystemExit]
""",
}


@pytest.mark.parametrize("maker", ["infineon_bgt60", "acconeer_a121"])
def test_the_examples_feed_a_server_from_a_stand_in_sdk(maker, serve, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, speed in (("a", -0.6), ("b", 0.6)):
        if maker == "infineon_bgt60":
            write_infineon(tmp_path / "data" / name, speed=speed, frames=30)
            arguments = ["data/b/RadarIfxAvian_00/config.json"]
        else:
            write_acconeer(tmp_path / "data" / name / "1.h5", speed=speed, frames=30)
            arguments = ["data/b/1.h5", "a port"]
    run("train", "data", "--recipe", "steps=40", "-o", "a.kaa")
    run("export", "a.kaa", "-o", "a.onnx")
    for name, text in FAKE_SDKS.items():
        (tmp_path / "sdk" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "sdk" / name).write_text(text)
    server = serve(model=tmp_path / "a.onnx")
    monkeypatch.setenv("PYTHONPATH", "sdk", prepend=":")
    with Subscriber(server.decisions) as subscriber:
        script = ROOT / "deploy" / "clients" / f"{maker}.py"
        with spawn(sys.executable, script, *arguments, server.frames) as example:
            assert example.communicate()[1] == ""
        assert [subscriber.receive(timeout=20).nearest for _ in range(30)] == ["b"] * 30
