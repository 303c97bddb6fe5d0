"""From a simulated hand's uncut recordings to exactly one event for each gesture."""

import json
import re

import numpy as np
import pytest
from PIL import Image

import kaadar_train
from hands import events_of, performance
from helpers import run, wait_until
from kaadar import Classifier, Client, Subscriber
from kaadar.errors import SettingError
from kaadar.model.frames import prepare
from kaadar.radar.maps import form_maps
from kaadar_export import calibrate, export
from kaadar_train.hand import GESTURES, RATE, Gesture, Hand


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hand")
    run("simulate", folder, "--gestures")
    options = "--window", "1.2s", "--sheet", folder / "found.png", "-o", folder / "hand.kaa"
    (folder / "said").write_text(run("train", folder / "train", *options).stderr)
    run("export", folder / "hand.kaa", "-o", folder / "hand.onnx")
    return folder


@pytest.fixture(scope="module")
def spotter(folder):
    return Classifier(folder / "hand.onnx")


def labels(events):
    return [event.label for event in events]


def test_training_finds_the_repetitions_and_says_so(folder, spotter):
    said = (folder / "said").read_text()
    assert len(re.findall(r"\b20 in \S+\.bin", said)) == len(GESTURES)
    assert f"gestures, with one event for each repetition: {', '.join(GESTURES)}" in said
    assert (spotter.card.window, spotter.card.rate) == (36, pytest.approx(30, 0.001))
    assert Image.open(folder / "found.png").height > 800
    assert 32 <= json.loads(run("inspect", folder / "train", "--json").stdout)["window"] <= 44


def test_each_gesture_gives_one_event_with_its_start_and_end(spotter):
    names = [*GESTURES, "tap", "tap", "swipe_left", "swipe_left"]
    frames, spans = performance(*names, pause=0.8)
    events = events_of(spotter, frames)
    assert labels(events) == names
    for event, (start, stop) in zip(events, spans, strict=True):
        assert (event.start, event.end) == pytest.approx((start, stop - 1), abs=4)
        assert event.end < event.seq <= stop + 0.4 * RATE
        assert (event.state, event.confidence) == ("known", pytest.approx(1, abs=0.1))
    stream = spotter.stream()
    stream.extend(frames)
    assert [(e.seq, e.start, e.end) for e in stream.events] == [
        (e.seq, e.start, e.end) for e in events
    ]
    assert stream.label is None


def test_rest_is_not_unknown_and_motion_is_held_for_a_while(spotter):
    frames, ((start, stop),) = performance("tap")
    decisions = spotter.classify(np.concatenate([frames, Hand(7).rest(3)]))[35:]
    assert {each.state for each in decisions} == {"known"}
    assert np.mean([each.rest and each.label is None for each in decisions]) > 0.85
    moving = [each.seq for each in decisions if each.moving]
    assert moving == list(range(moving[0], moving[-1] + 1))
    assert (moving[0], moving[-1]) == pytest.approx((start, stop + 3 * RATE), abs=4)


def test_an_untrained_gesture_and_waving_give_no_event(spotter):
    assert events_of(spotter, performance(*["wiggle"] * 8)[0]) == []
    hand = Hand(3)
    for turns in (8, 14, 22):
        waving = Gesture(10, lambda done, turns=turns: -0.1j * np.sin(np.pi * turns * done) ** 2)
        frames = np.concatenate([hand.rest(2), hand._record(waving), hand.rest(2)])
        assert events_of(spotter, frames) == []


def test_other_rates_and_lost_frames_give_the_same_gestures(spotter):
    frames = performance(*GESTURES)[0]
    assert labels(events_of(spotter, frames[::2], rate=RATE / 2)) == list(GESTURES)
    assert labels(events_of(spotter, frames.repeat(2, axis=0), rate=2 * RATE)) == list(GESTURES)
    kept = np.flatnonzero(np.random.default_rng(0).random(len(frames)) > 0.05)
    assert labels(events_of(spotter, frames[kept], kept)) == list(GESTURES)


def test_a_window_never_spans_a_pause(spotter):
    stream, frames = spotter.stream(), Hand().rest(3)
    states = [
        stream.push(f, time=0.1 + n / RATE + 5 * (n >= 50)).state for n, f in enumerate(frames)
    ]
    assert [seq for seq, state in enumerate(states) if state == "filling"] == [
        *range(35),
        *range(50, 85),
    ]


def test_a_late_subscriber_gets_no_old_gesture_and_a_wrong_rate_is_named(folder, serve):
    server = serve(model=folder / "hand.onnx")
    with Subscriber(server.decisions, events=True) as early, Client(server.frames, "a") as client:
        list(client.stream(performance("tap", "tap")[0]))
        assert labels([early.receive(10), early.receive(10)]) == ["tap", "tap"]
        status = client.status()
        assert (status["problems"], status["streams"]["a"]["moving"]) == ([], True)
        with Subscriber(server.decisions, events=True) as late:
            list(client.stream(performance("swipe_left")[0]))
            assert labels([late.receive(10), early.receive(10)]) == ["swipe_left"] * 2
        client.restart()
        for seq, frame in enumerate(Hand().rest(1)):
            client.send(frame, time=seq / 5)
        assert "'a' comes at 5 frames a second" in client.status()["problems"][0]


def test_eval_counts_hits_and_lists_each_mistake(folder, tmp_path):
    model = folder / "hand.onnx"
    for data in (folder / "test", folder / "test.csv"):
        summary = json.loads(
            run("eval", model, data, "--negatives", folder / "unseen", "--json").stdout
        )
        events = summary["events"]
        assert (events["expected"], events["hits"], events["false"]) == (40, 40, 0)
        assert summary["right"] == 1
        assert 0 < events["seconds_after_the_end"] < 0.4
    unseen = json.loads(run("eval", model, folder / "unseen", "--json").stdout)
    assert unseen["classes"] == {"wiggle": {"count": 10, "rejected": 1}}
    frames, spans = performance("tap", "swipe_left")
    np.save(tmp_path / "a.npy", frames)
    (tmp_path / "list.csv").write_text(
        "path,label,start,stop\na.npy,double_tap,{},{}\n".format(*spans[0])
    )
    result = run("eval", model, tmp_path / "list.csv", "--report", tmp_path / "r.html")
    assert re.findall(r"^(missed|false) +(\w+) +\d+ +[\d.]+ +\S+a.npy", result.stdout, re.M) == [
        ("missed", "double_tap"),
        ("false", "tap"),
        ("false", "swipe_left"),
    ]
    assert f"which is {2 * 3600 * RATE / len(frames):.1f} an hour" in result.stdout
    assert (tmp_path / "r.html").read_text().count("Doppler, scores and events") == 3
    lines = run("predict", model, tmp_path / "a.npy", "--events", "--json").stdout.splitlines()
    assert [(e["label"], e["file"][-5:]) for e in map(json.loads, lines)] == [
        ("tap", "a.npy"),
        ("swipe_left", "a.npy"),
    ]


def test_the_field_loop_learns_whole_performances_and_harms_nothing(folder, serve, tmp_path):
    server = serve(
        "--record", tmp_path / "kept", "--record-only", "unknown", model=folder / "hand.onnx"
    )
    with Client(server.frames) as client:
        list(client.stream(performance(*["wiggle", "tap"] * 5, pause=1.2)[0]))
        wait_until(lambda: len(list((tmp_path / "kept").glob("*.npz"))) >= 5)
    server.stop()
    assert len(list((tmp_path / "kept").iterdir())) == 5
    options = "--label", "wiggle", "-o", tmp_path / "more.onnx"
    said = run("enroll", folder / "hand.onnx", tmp_path / "kept", *options).stderr
    assert len(re.findall(r"\b1 in \S+\.npz", said)) == 5
    names = [*GESTURES, "wiggle"] * 3
    assert (
        labels(events_of(Classifier(tmp_path / "more.onnx"), performance(*names, seed=8)[0]))
        == names
    )


def test_an_old_gesture_under_a_new_name_is_refused(folder, tmp_path):
    options = "--label", "knock", "-o", tmp_path / "a.onnx"
    result = run("enroll", folder / "hand.onnx", folder / "test" / "tap", *options, code=1)
    assert "knock is tap under another name" in result.stderr


def test_a_stray_recording_and_an_unfit_window_are_named(spotter, caplog):
    def fidgeting(number):
        turns, size = np.random.default_rng(number).uniform([1, -0.05], [5, 0.05])
        return Gesture(0.3 + number % 4 / 4, lambda done: size * 1j * np.sin(np.pi * turns * done))

    hand = Hand(4)
    stray = [part for n in range(8) for part in (hand.rest(1.5), hand._record(fidgeting(n)))]
    takes = Hand(1).repeat("tap", 20)[0], np.concatenate([*stray, hand.rest(1.5)])
    clips = [form_maps(frames, spotter.card.front_end) for frames in takes]
    model = kaadar_train.train(clips, ["tap", "tap"], window=24, rate=RATE, recipe="steps=2")
    assert [len(each.repetitions) for each in model.recordings] == [20, 0]
    assert "unlike its gesture: clip 1" in caplog.text
    assert "does not suit" not in caplog.text
    kaadar_train.train(clips[:1], ["tap"], window=200, rate=RATE, recipe="steps=2")
    assert "a window of 200 frames does not suit" in caplog.text


def test_false_alarms_are_events_an_hour(folder, spotter, tmp_path):
    room = performance("tap", "tap", seed=9)[0]
    np.save(tmp_path / "room.npy", room)
    options = "--negatives", tmp_path / "room.npy", "-o", tmp_path / "quiet.onnx"
    result = run("calibrate", folder / "hand.onnx", *options, "--false-alarms", 1)
    assert "2 false events in" in result.stderr
    assert "too short to show" in result.stderr
    assert events_of(Classifier(tmp_path / "quiet.onnx"), room) == []
    result = run("calibrate", folder / "hand.onnx", *options, "--false-alarms", 5000)
    assert "too short" not in result.stderr
    assert Classifier(tmp_path / "quiet.onnx").card.thresholds == spotter.card.thresholds


def test_the_graph_agrees_on_rest_and_on_a_sensitivity(folder, tmp_path):
    frames = performance(*GESTURES)[0]
    model = calibrate(folder / "hand.kaa", sensitivity={"tap": 0.5})
    export(model, tmp_path / "a.onnx", precision="float32")
    profiles = prepare(frames, model.intake)[0][:, 0, 0]
    windows = np.stack([profiles[start : start + 36] for start in range(len(frames) - 35)])
    wanted, got = model.judge(windows), Classifier(tmp_path / "a.onnx").score(windows)
    assert got[1] == pytest.approx(wanted.novelty, rel=0.02)
    assert got[3] == pytest.approx(wanted.rest, rel=0.02)


def test_lasting_classes_stay_states_beside_gestures_unless_overruled(spotter, tmp_path):
    def maps(frames):
        return form_maps(frames, spotter.card.front_end)

    def stirring(seed):
        path = lambda done: 0.04j * np.sin(2 * np.pi * 30 * done) + 0.2  # noqa: E731
        return maps(Hand(seed)._record(Gesture(15, path)))

    clips, names = [maps(Hand(1).repeat("tap", 12)[0]), stirring(2)], ["tap", "stir"]
    model = kaadar_train.train(clips, names, window=32, rate=RATE, recipe="steps=300")
    assert model.card.gestures == ("tap",)
    export(model, tmp_path / "a.onnx")
    frames = np.concatenate([stirring(2)[:120], maps(Hand(2).rest(4)), maps(performance("tap")[0])])
    events = events_of(Classifier(tmp_path / "a.onnx"), frames)
    assert [(e.state, e.label, e.rest) for e in events] == [
        ("known", "stir", False),
        ("known", None, True),
        ("known", "tap", False),
    ]
    quick = {"window": 32, "recipe": "steps=2"}
    assert kaadar_train.train(clips, names, states=["tap"], **quick).card.gestures == ()
    with pytest.raises(SettingError, match="the data has no swipe"):
        kaadar_train.train(clips, names, gestures=["swipe"], **quick)
    with pytest.raises(SettingError, match="needs the frame rate"):
        kaadar_train.train(clips, names, window="1s")
