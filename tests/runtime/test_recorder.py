import itertools
import json
import resource
import signal
from contextlib import suppress

import numpy as np

from helpers import WINDOW, clip, labels_of, paused, run, wait_until
from kaadar import Classifier, Client
from kaadar.errors import NoAnswerError


def recorded(folder):
    files = [dict(np.load(path)) for path in sorted(folder.glob("*.npz"))]
    decisions = [each for file in files for each in json.loads(file["decisions"].item())]
    return [file["frames"] for file in files], decisions


def test_recordings_hold_the_frames_as_sent_and_replay_alike(serve, chips, tmp_path):
    server, frames = serve("--record", tmp_path), np.pad(chips[::10], [(0, 0), (4, 4), (4, 4)])
    with Client(server.frames, "..") as client:
        labels = labels_of(client.stream(frames))
    server.stop()
    kept, decisions = recorded(tmp_path)
    assert np.array_equal(np.concatenate(kept), frames)
    assert [decision["label"] for decision in decisions] == labels
    assert f"{labels.count('tank')}  known" in run("send", tmp_path, "--to", serve().frames).stdout


def test_a_window_is_recorded_whole_around_an_unknown_decision(serve, motion_file, tmp_path):
    server = serve("--record", tmp_path, "--record-only", "unknown", model=motion_file)
    odd = clip("closer", 100).transpose(0, 2, 1)
    with Client(server.frames) as client:
        states = [d.state for d in client.stream(np.concatenate([clip("still", 100, 20), odd]))]
    server.stop()
    kept, _ = recorded(tmp_path)
    replayed = [d.state for frames in kept for d in Classifier(motion_file).classify(frames)]
    assert all(len(frames) >= WINDOW for frames in kept)
    assert replayed.count("unknown") == states.count("unknown") >= 3
    assert "known" not in replayed


def test_the_limit_stops_recording_and_keeps_what_is_there(serve, chips, tmp_path):
    server = serve("--record", tmp_path, "--record-limit", "5")
    with Client(server.frames) as client:
        list(client.stream(np.tile(chips, (3, 1, 1))))
        wait_until(
            lambda: sum(client.status()["recording"][k] for k in ("frames", "dropped")) == 600
        )
        assert "limit" in client.status()["problems"][0]
    assert 0 < sum(path.stat().st_size for path in tmp_path.iterdir()) <= 5 * 2**20
    assert np.array_equal(recorded(tmp_path)[0][0][0], chips[0])


def test_a_full_disk_harms_neither_serving_nor_recordings(serve, chips, tmp_path):
    server, frames = serve("--record", tmp_path), np.tile(chips, (2, 1, 1))[:256]
    with Client(server.frames) as client:
        list(client.stream(frames))
        wait_until(lambda: client.status()["recording"]["frames"] == 256)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1000, 1000))
        list(client.stream(frames))
        assert "cannot write" in wait_until(lambda: client.status()["problems"])[0]
        assert client.classify(chips[0]).nearest == "car"
    server.stop()
    assert np.array_equal(np.concatenate(recorded(tmp_path)[0]), frames)


def test_a_kill_in_the_middle_of_a_write_leaves_only_whole_recordings(serve, chips, tmp_path):
    server, endless = serve("--record", tmp_path), itertools.cycle(chips)

    def frozen_mid_write():
        for chip in itertools.islice(endless, 10):
            client.send(chip)
        with paused(server):
            if any(tmp_path.glob("*.npz")) and any(tmp_path.glob(".*.partial")):
                server.process.kill()
                return True
        return False

    with suppress(NoAnswerError), Client(server.frames, timeout=1) as client:
        wait_until(frozen_mid_write, seconds=100, pause=0)
    assert server.process.wait() == -signal.SIGKILL
    kept, decisions = recorded(tmp_path)
    assert [decision["seq"] for decision in decisions] == list(range(len(decisions)))
    assert np.array_equal(np.concatenate(kept), np.resize(chips, (len(decisions), 64, 64)))
    serve("--record", tmp_path)
    assert {path.suffix for path in tmp_path.iterdir()} == {".npz"}


def test_a_slow_fsync_holds_no_frame_back_from_its_file(serve_patched, chips, tmp_path):
    patch, folder = "import os, time; os.fsync = lambda _: time.sleep(60)", tmp_path / "kept"
    server, frames = serve_patched(patch, "--record", folder)
    for number in range(40):
        with Client(frames, f"mast-{number}") as client:
            client.classify(chips[number])
    with Client(frames) as client:
        wait_until(lambda: client.status()["recording"]["frames"] == 40)
        assert client.status()["recording"]["waiting"] == 0
    server.kill()
    assert np.array_equal(np.concatenate(recorded(folder)[0]), chips[:40])


def test_a_recording_that_a_power_cut_tore_is_set_aside(serve, tmp_path):
    (tmp_path / "20270102T121900304640Z-mast.npz").write_bytes(bytes(100))
    serve("--record", tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == [".20270102T121900304640Z-mast.npz.torn"]
