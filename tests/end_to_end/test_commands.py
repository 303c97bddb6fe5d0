import json
import os
import pty
import re
import subprocess
import sys

import numpy as np
import pytest

from helpers import KAADAR, MOVES, WINDOW, clip, labels_of, run, spawn, wait_until
from kaadar import Classifier, Client, Subscriber
from kaadar.cli import COMMANDS
from kaadar_train.simulator import simulate


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


def test_the_demo_recognises_the_vehicles_and_not_the_aircraft():
    output = run("demo").stdout
    results = dict(re.findall(r"^(\w+) +(\d+) of 40 ", output, re.MULTILINE))
    assert len(results) == 5
    assert min(map(int, results.values())) >= 34
    assert "called unknown" in output.splitlines()[-1]


def test_socket_classifier_and_predict_give_the_same_decisions(
    server, onnx_file, classifier, chips, aircraft, tmp_path, cleanup
):
    frames = np.concatenate([chips[::5], aircraft[::5]])
    np.save(tmp_path / "a.npy", frames[:30])
    for index, frame in enumerate(frames[30:]):
        np.savetxt(tmp_path / f"b{index}.csv", frame, delimiter=";")
    watch = cleanup.enter_context(spawn(*KAADAR, "watch", server.decisions, "--json"))
    cleanup.callback(watch.kill)
    assert "watching" in watch.stderr.readline()
    assert f"sent {len(frames)} frames" in run("send", tmp_path, "--to", server.frames).stdout
    watched = [json.loads(watch.stdout.readline()) for _ in frames]
    predicted = lines(run("predict", onnx_file, tmp_path, "--json").stdout)
    wanted = labels_of(classifier.classify(frames))
    assert [d["label"] for d in watched] == [d["label"] for d in predicted] == wanted
    assert (predicted[29]["seq"], predicted[30]["file"]) == (29, str(tmp_path / "b0.csv"))
    watch.terminate()
    assert watch.wait() == 0


def test_send_restarts_the_stream_between_clips_as_predict_does(serve, motion_file, tmp_path):
    for move in MOVES:
        np.save(tmp_path / f"{move}.npy", clip(move, 100))
    server, predicted = (
        serve(model=motion_file),
        lines(run("predict", motion_file, tmp_path, "--json").stdout),
    )
    with (
        Subscriber(server.decisions) as decisions,
        Subscriber(server.decisions, events=True) as events,
    ):
        run("send", tmp_path, "--to", server.frames, "--rate", "2000")
        served = [decisions.receive(10) for _ in predicted]
        assert labels_of(events.receive(10) for _ in MOVES) == list(MOVES)
    assert [(d.seq, d.state, d.label) for d in served] == [
        (d["seq"], d["state"], d["label"]) for d in predicted
    ]
    assert [d.state for d in served].count("filling") == 3 * (WINDOW - 1)


def test_watch_filters_events_and_escapes_names_in_a_pipe(server, chips, cleanup):
    watch = cleanup.enter_context(
        spawn(*KAADAR, "watch", server.decisions, "--events", "--label", "tank")
    )
    cleanup.callback(watch.kill)
    assert "watching" in watch.stderr.readline()
    with Client(server.frames, "a\nb") as client:
        list(client.stream(chips))
    assert re.fullmatch(r"\S+  a\\nb  10\d  tank\n", watch.stdout.readline())


def test_watch_is_a_table_on_a_terminal(server, chips, cleanup):
    screen, terminal = pty.openpty()
    cleanup.callback(os.close, screen)
    watch = cleanup.enter_context(
        subprocess.Popen([*KAADAR, "watch", server.decisions], stdout=terminal)
    )
    cleanup.callback(watch.kill)
    os.close(terminal)
    wait_until(lambda: b"STREAM" in os.read(screen, 9999))
    with Client(server.frames, "mast") as client:
        list(client.stream(chips[-7:]))
    wait_until(lambda: re.search(rb"mast +7 .*truck", os.read(screen, 9999)))


def test_predict_names_a_bad_file_and_still_decides_the_others(onnx_file, chips, tmp_path):
    np.save(tmp_path / "a.npy", np.ones((8, 8)))
    (tmp_path / "b.png").write_bytes(b"\x89PNG")
    np.save(tmp_path / "c\x1b.npy", chips[0])
    result = run("predict", onnx_file, tmp_path, code=1)
    assert re.fullmatch(r".*c\\x1b\.npy  car  novelty \S+\n", result.stdout)
    assert re.search(r"a\.npy.*1x8x8.*1x64x64.*\n.*b\.png", result.stderr)


def test_the_field_loop(serve, live_file, chips, aircraft, tmp_path):
    """An unknown object is recorded, enrolled into the live file, swapped in and recognised."""
    server = serve("--record", tmp_path / "kept", "--record-only", "unknown", model=live_file)
    with Client(server.frames) as client:
        seen = labels_of(client.stream(simulate("aircraft", 120, seed=3)))
        wait_until(lambda: client.status()["recording"]["frames"] == seen.count(None))
        run("enroll", live_file, tmp_path / "kept", "--label", "aircraft", "-o", live_file)
        wait_until(lambda: client.status()["model"] == Classifier(live_file).id)
        assert labels_of(client.stream(aircraft)).count("aircraft") >= 54
        assert client.classify(chips[0]).nearest == "car"


@pytest.mark.parametrize("model", ["onnx_file", "gesture_file"])  # the second is raw, with a window
def test_bench_measures_both_ways(model, request):
    figures = json.loads(run("bench", request.getfixturevalue(model), "--json").stdout)
    assert {
        "local_frames_per_second",
        "served_latency_p99_us",
        "server_memory_mib",
    } <= figures.keys()
    assert min(figures.values()) > 0


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help(name):
    assert "Options:" in run(name, "--help").stdout


def test_an_impossible_output_is_refused_before_any_work(tmp_path):
    assert (
        "does not exist" in run("train", tmp_path, "-o", tmp_path / "no" / "m.kaa", code=2).stderr
    )


def test_a_closed_pipe_ends_quietly(onnx_file, chips, tmp_path):
    np.save(tmp_path / "a.npy", np.tile(chips, (20, 1, 1)))
    script = f"{sys.executable} -m kaadar predict {onnx_file} {tmp_path} | head -1"
    result = subprocess.run(script, shell=True, capture_output=True, text=True)
    assert (len(result.stdout.splitlines()), result.stderr) == (1, "")
