"""Raw captures of each maker, read back as the ranges and speeds that went into them."""

import itertools
import json
import struct
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from captures import beat, cfg, studio, words, write_acconeer, write_infineon
from helpers import run, shared_data
from kaadar.errors import DataError, FrameError
from kaadar.files.datasets import read_chunks
from kaadar.files.front_ends import plan_from_files
from kaadar.files.layout import Layout
from kaadar.files.listing import find_files, find_labelled
from kaadar.radar.description import FrontEnd, differences
from kaadar.radar.maps import form_maps
from kaadar.radar.settings_files import read_radar
from kaadar.radar.ti_settings import from_cfg, from_studio
from kaadar.radar.words import samples_of
from kaadar_train.echoes import Targets, as_words, echoes


def inspect(path, *options):
    return json.loads(run("inspect", path, "--json", *options).stdout)


def assert_finds(found, metres, speed):
    assert found["strongest"]["range"] == pytest.approx(metres, abs=found["radar"]["range_step"])
    assert found["strongest"]["speed"] == pytest.approx(speed, abs=found["radar"]["speed_step"])


def capture(folder, content, settings, name="adc_data.bin"):
    folder.mkdir(exist_ok=True, parents=True)
    (folder / ("setup.json" if settings.startswith("{") else "setup.cfg")).write_text(settings)
    (folder / name).write_bytes(content)
    return folder / name


def frames_of(*paths):
    return np.concatenate([each.frames for each in read_chunks(find_files(paths), Layout())])


LAYOUTS = list(itertools.product((2, 4), (False, True), (False, True), (False, True)))


@pytest.mark.parametrize(("lanes", "real", "q_first", "reorder"), LAYOUTS)
def test_a_target_comes_out_in_every_ti_layout(tmp_path, lanes, real, q_first, reorder):
    random = np.random.default_rng([lanes, real, q_first, reorder])
    variants = [(12, (1,), 15, cfg), (14, (4, 1), 3, studio), (16, (1, 4, 2), 15, studio)]
    for number, (bits, masks, receivers, describe) in enumerate([*variants, (16, (1, 2), 1, cfg)]):
        metres, speed = random.uniform(0.6, 3.5), random.choice([-1, 1]) * random.uniform(0.9, 1.7)
        values = beat(metres, speed, turns=len(masks), receivers=receivers.bit_count())
        content = words(values, lanes, real, q_first, bits, reorder, toggle=number == 2)
        settings = describe(64, 16, masks, receivers, bits, real, q_first, lanes)
        found = inspect(capture(tmp_path / str(number), content, settings))
        assert_finds(found, metres, speed)
        assert (found["frames"], found["radar"]["frame_rate"]) == (3, 25)
        assert ("has reordered" in str(found["captures"][0]["notes"])) == reorder


def test_ti_resolutions_follow_from_the_settings():
    text = cfg(256, 16, (1, 4)).replace(
        "77 100 6 60 0 0 70 1 256 4000", "77 429 7 57.14 0 0 70 1 256 5209"
    )
    radar = from_cfg(text)
    assert 2 * np.prod(radar.raw_shape) == 131_072
    assert (radar.range_step, radar.speed_step) == pytest.approx((0.0436, 0.122), rel=0.005)
    assert from_studio(studio(masks=(4, 1))) == from_cfg(cfg(masks=(4, 1)))


@pytest.mark.parametrize("lanes", [2, 4])
def test_swapped_i_and_q_are_found_and_said(tmp_path, lanes):
    content = words(beat(1.0, 1.5), lanes, q_first=False)
    path = capture(tmp_path, content, cfg(q_first=True, lanes=lanes))
    assert_finds(inspect(path), 1.0, 1.5)
    assert "the data shows I first" in run("inspect", path).stderr


def test_a_distant_class_does_not_swap_i_and_q_for_a_model(tmp_path):
    for name, metres in (("a_far", 7.6), ("b_near", 1.0)):
        capture(tmp_path / name, words(beat(metres, 1.5)), cfg())
    front_end = plan_from_files(find_labelled(tmp_path), Layout(), max_range=9)
    assert front_end.radar == from_cfg(cfg())
    (chunk,) = read_chunks(find_files([tmp_path / "a_far"]), Layout(front_end=front_end))
    assert chunk.frames.tobytes() == words(beat(7.6, 1.5))


def test_noise_alone_leaves_the_stated_order(tmp_path):
    noise = np.random.default_rng(0).normal(0, 9, (4, 16, 4, 64, 2)) @ [1, 1j]
    (found,) = inspect(capture(tmp_path, words(noise), cfg()))["captures"]
    assert sum("cannot show" in note for note in found["notes"]) == 2


def test_a_split_and_cut_capture_gives_the_frames_of_the_whole(tmp_path):
    content = words(beat(1.0, 1.5, frames=7, samples=63))
    whole = frames_of(capture(tmp_path / "whole", content, cfg(63)))
    for number, (start, stop) in enumerate(itertools.pairwise([0, 20_001, 20_500, 70_000, -99])):
        capture(tmp_path / "split", content[start:stop], cfg(63), f"swipe_Raw_{number}.bin")
    (tmp_path / "split" / "swipe_Raw_LogFile.csv").write_text("Out of sequence count - 0\n")
    parts = sorted((tmp_path / "split").glob("*.bin"))
    for given_paths in ([tmp_path / "split"], parts, parts[:1]):
        assert np.array_equal(frames_of(*given_paths), whole[:6])
    assert "after the last whole frame" in run("inspect", parts[0]).stderr
    assert "continues swipe_Raw_0.bin" in run("inspect", parts[1], code=1).stderr
    parts[2].unlink()
    assert "swipe_Raw_2.bin is missing" in run("inspect", parts[0], code=1).stderr


def test_captures_that_users_number_are_apart(tmp_path):
    for number in range(3):
        capture(tmp_path, words(beat(1.0, 1.5)), cfg(), f"swipe_{number}.bin")
    assert [each["frames"] for each in inspect(tmp_path)["captures"]] == [3, 3, 3]


def test_a_large_capture_is_read_in_bounded_memory(tmp_path):
    path = capture(tmp_path, words(beat(1.0, 1.5, 1, 256, 64, 2)), cfg(256, 64, (1, 4)))
    with path.open("ab") as file:
        file.truncate(2**28)
    tracemalloc.start()
    found, peak = inspect(path), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found["frames"] == 512
    assert peak < 2**26


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        (cfg() + "advFrameCfg 2 0 0 1 0", "advFrameCfg"),
        (cfg() + "lvdsStreamCfg -1 1 1 0", "headers"),
        (cfg() + "bpmCfg -1 1 0 1", "phase modulation"),
        (cfg() + "chirpComnCfg 8 0 0 256 4 28 0", "xWRL6432"),
        (cfg(masks=(5,)), "several transmitters at once"),
        (studio(masks=(1, 3)), "several transmitters at once"),
        (cfg(receivers=7), "three receivers on two lanes"),
        (cfg().replace("40 1 0", "64 40 1 0"), "AWR2944"),
        (cfg().replace("0 0 70 1", "0 0 0 1"), "slope"),
        (cfg().replace("frameCfg 0 0", "frameCfg 0 1"), "chirp 1, which it does not define"),
        (cfg().replace("profileCfg", "%"), "no profileCfg"),
        (cfg().replace("4000", "fast"), "profileCfg must hold numbers"),
        (cfg(loops=0), "above zero"),
        (studio().replace("rlFrameCfg_t", "other"), "rlFrameCfg_t"),
        (studio().replace('"numLoops": 16', '"numLoops": "many"'), "not as mmWave Studio"),
    ],
)
def test_unsupported_settings_are_refused_by_name(tmp_path, settings, named):
    (tmp_path / "settings").write_text(settings)
    with pytest.raises(DataError, match=named):
        read_radar(tmp_path / "settings")


def test_settings_as_windows_or_a_console_saves_them(tmp_path):
    lines = cfg().replace("test", "tést").splitlines()
    for content in (
        "\r\n".join(lines).encode("utf-8-sig"),
        "\n".join(lines).encode("cp1252"),
        "\nDone\n".join(f"mmwDemo:/>{line}\t" for line in lines).encode(),
    ):
        (tmp_path / "a.cfg").write_bytes(content)
        assert read_radar(tmp_path / "a.cfg") == from_cfg(cfg())


def test_a_capture_that_cannot_be_framed_says_why(tmp_path):
    content = words(beat(1.0, 1.5))
    (tmp_path / "far" / "down" / "here").mkdir(parents=True)
    (lone := tmp_path / "far" / "down" / "here" / "a.bin").write_bytes(content)
    assert "--radar" in run("inspect", lone, code=1).stderr
    packets = struct.pack("<II6x", 1, 1456) + content
    assert (
        "sequenceNumberEnable" in run("inspect", capture(tmp_path, packets, cfg()), code=1).stderr
    )
    assert "less than one" in run("inspect", capture(tmp_path, content[:99], cfg()), code=1).stderr
    (tmp_path / "other.cfg").write_text(cfg(32))
    assert "several settings" in run("inspect", tmp_path / "adc_data.bin", code=1).stderr
    assert inspect(lone, "--radar", tmp_path / "setup.cfg")["frames"] == 3


@given(
    samples=st.integers(2, 80),
    loops=st.integers(1, 48),
    lanes=st.sampled_from([2, 4]),
    real=st.booleans(),
    q_first=st.booleans(),
    kept=st.floats(0.01, 1),
)
def test_maps_are_those_of_a_plain_fft(samples, loops, lanes, real, q_first, kept):
    radar = from_cfg(cfg(samples, loops, (1, 2), 15, 16, real, q_first, lanes))
    values = np.random.default_rng(0).integers(-999, 999, (2, 2 * loops, 4, samples, 2)) @ [1, 1j]
    raw = np.frombuffer(words(values, lanes, real, q_first), "<i2").reshape(2, *radar.raw_shape)
    values = values.real - values.real.mean(axis=-1, keepdims=True) if real else values
    fast, slow = (np.hanning(n + 1)[:-1] if n > 2 else np.ones(n) for n in (samples, loops))
    cube = (
        values.reshape(2, loops, 8, samples) * fast / fast.sum() * slow[:, None, None] / slow.sum()
    )
    wanted = np.abs(np.fft.fftshift(np.fft.fft2(cube, axes=(1, 3)), 1)).mean(axis=2).swapaxes(1, 2)
    front_end = FrontEnd(radar, int(np.ceil(kept * len(radar.ranges))))
    for frames in (raw, raw.reshape(2, -1).view("<u2"), samples_of(raw, radar)):
        maps = form_maps(frames, front_end)
        assert maps[:, 0] == pytest.approx(wanted[:, : front_end.bins], abs=1e-4 * wanted.max())


@pytest.mark.parametrize("settings", [cfg(), cfg(lanes=4, real=True, bits=12, receivers=12)])
def test_the_beams_tell_left_from_right_and_the_simulator_agrees(settings):
    radar, angles = from_cfg(settings), np.array([[-0.5], [0], [0.5]])
    targets = Targets(0 * angles + 1.5, 0 * angles - 2, angles, 0 * angles + 500)
    raw = as_words(echoes(radar, targets, np.random.default_rng(0)), radar)
    maps = form_maps(raw, FrontEnd(radar, 32))
    row, column = np.unravel_index(maps[0, 0].argmax(), maps.shape[2:])
    assert radar.ranges[row] == pytest.approx(1.5, abs=radar.range_step / 2)
    assert radar.speeds[column] == pytest.approx(-2, abs=radar.speed_step / 2)
    shares = (maps[:, 1, row, column] / maps[:, 0, row, column]) ** 2
    assert shares == pytest.approx(1 - np.sin(np.pi * np.sin(angles[:, 0])), abs=0.03)


def test_other_frames_than_the_radars_are_refused():
    front_end = FrontEnd(from_cfg(cfg()), 16)
    for shape, dtype in [((16, 4, 64), "i2"), ((16, 4, 128), "f4"), ((4, 16, 128), "i2")]:
        with pytest.raises(FrameError, match="raw TI frames of 16x4x128 int16"):
            form_maps(np.zeros((1, *shape), dtype), front_end)


def test_differences_are_named():
    found = list(differences(from_cfg(cfg(loops=32, masks=(4, 1))), from_cfg(cfg(masks=(1, 4)))))
    assert found[:2] == [
        "the number of chirp loops is 32 and not 16",
        "the order of transmitters is (3, 1) and not (1, 3)",
    ]
    assert not any(differences(from_cfg(cfg(lanes=4, bits=12)), from_cfg(cfg())))


@pytest.mark.parametrize("speed", [-0.9, 0.6])
def test_an_infineon_recording(tmp_path, speed):
    folder = write_infineon(tmp_path / "swipe", 0.55, speed)
    for path in (folder, folder / "RadarIfxAvian_00", folder / "RadarIfxAvian_00" / "radar.npy"):
        result = run("inspect", path, "--json", "--sheet", tmp_path / "a.png")
        assert_finds(found := json.loads(result.stdout), 0.55, speed)
        assert (found["frames"], found["radar"]["frame_rate"], result.stderr) == (5, 20, "")
    assert Image.open(tmp_path / "a.png").width > 900


def test_infineon_recordings_in_class_folders(tmp_path):
    for place in ("push", "swipe/1", "swipe/2"):
        write_infineon(tmp_path / "data" / place)
    (tmp_path / "data/swipe/2/RadarIfxAvian_00").rename(tmp_path / "data/swipe/2/renamed")
    (tmp_path / "data/swipe/2/meta.json").unlink()
    assert len(inspect(tmp_path / "data")["captures"]) == 3
    labels = [file.spans[0].label for file in find_labelled(tmp_path / "data")]
    assert labels == ["push", "swipe", "swipe"]
    assert (
        "mimo_mode"
        in run("inspect", write_infineon(tmp_path / "a", mimo_mode="tdm"), code=1).stderr
    )
    odd = write_infineon(tmp_path / "b", rx_antennas=[1])
    assert "5x3x32x64" in run("inspect", odd, code=1).stderr


@pytest.mark.parametrize(("sessions", "speed"), [(0, -0.6), (1, 0.8), (3, 0.3)])
def test_an_acconeer_recording(tmp_path, sessions, speed):
    found = inspect(write_acconeer(tmp_path / "a.h5", 4, speed, sessions=sessions))
    assert_finds(found, 0.22, speed)
    assert (found["frames"], found["radar"]["frame_rate"]) == (5 * max(sessions, 1), 50)


@pytest.mark.parametrize(
    ("name", "metres", "frame_rate"),
    [
        ("infineon/two-reflectors", 0.30, 12.9),
        ("acconeer/other-settings/corner-reflector.h5", 0.22, 50),
    ],
)
def test_real_recordings_give_their_known_peaks(name, metres, frame_rate):
    pytest.importorskip("h5py")
    found = inspect(shared_data(f"raw/{name}"))
    assert_finds(found, metres, 0)
    assert found["radar"]["frame_rate"] == pytest.approx(frame_rate, rel=0.01)


def test_a_real_ti_capture_confirms_its_order():
    settings = shared_data("raw/ti/configs")
    lanes = [read_radar(each).words.lanes for each in sorted(settings.iterdir())]
    assert lanes == [2, 2, 4, 2, 4, 2]
    found = inspect(shared_data("raw/ti/two-lanes.bin"), "--radar", settings / "test_25_03.json")
    assert "the data confirms I first (by 14 dB)" in found["captures"][0]["notes"]
