"""Raw captures in the makers' layouts, written from their documents and not with kaadar's code."""

import json
import struct

import numpy as np

from helpers import Extra

h5py = Extra("h5py")

LIGHT = 299_792_458
SLOPE, SAMPLE_RATE, START, CHIRP_SECONDS, ADC_START = 70e12, 4e6, 77e9, 160e-6, 6e-6


def cfg(samples=64, loops=16, masks=(1,), receivers=15, bits=16, real=False, q_first=True, lanes=2):
    chirps = "".join(f"chirpCfg {at} {at} 0 0 0 0 0 {mask}\n" for at, mask in enumerate(masks))
    return (
        f"% a test\nchannelCfg {receivers} 7 0\nadcCfg {(bits - 12) // 2} {int(not real)}\n"
        f"adcbufCfg {'-1 ' * (lanes == 2)}{int(real)} {int(q_first)} {int(lanes == 2)} 1\n"
        f"profileCfg 0 77 100 6 60 0 0 70 1 {samples} 4000 0 0 30\n{chirps}"
        f"frameCfg 0 {len(masks) - 1} {loops} 0 40 1 0\nsensorStart\n"
    )


def studio(
    samples=64, loops=16, masks=(1,), receivers=15, bits=16, real=False, q_first=True, lanes=2
):
    profile = {
        "profileId": 0,
        "startFreqConst_GHz": 77.0,
        "idleTimeConst_usec": 100.0,
        "adcStartTimeConst_usec": 6.0,
        "rampEndTime_usec": 60.0,
        "numAdcSamples": samples,
        "freqSlopeConst_MHz_usec": 70.0,
        "digOutSampleRate": 4000,
    }
    chirps = [
        {"chirpStartIdx": at, "chirpEndIdx": at, "profileId": 0, "txEnable": hex(mask)}
        for at, mask in enumerate(masks)
    ]
    frame = {"chirpStartIdx": 0, "chirpEndIdx": len(masks) - 1, "numLoops": loops}
    rf = {
        "rlChanCfg_t": {"rxChannelEn": hex(receivers), "txChannelEn": "0x7"},
        "rlAdcOutCfg_t": {"fmt": {"b2AdcBits": (bits - 12) // 2, "b2AdcOutFmt": int(not real)}},
        "rlProfiles": [{"rlProfileCfg_t": profile}],
        "rlChirps": [{"rlChirpCfg_t": chirp} for chirp in chirps],
        "rlFrameCfg_t": {**frame, "framePeriodicity_msec": 40.0},
    }
    capture = {
        "rlDevDataFmtCfg_t": {"iqSwapSel": int(q_first), "chInterleave": int(lanes == 2)},
        "rlDevLaneEnable_t": {"laneEn": hex(2**lanes - 1)},
    }
    return json.dumps({"mmWaveDevices": [{"rfConfig": rf, "rawDataCaptureConfig": capture}]})


def beat(metres, speed, frames=3, samples=64, loops=16, turns=1, receivers=4, angle=0.3, seed=0):
    """(frames, chirps, receivers, samples) from each sample's delay, with leakage and noise."""
    chirp = np.arange(loops * turns)[:, None, None]
    receiver, time = np.arange(receivers)[:, None], ADC_START + np.arange(samples) / SAMPLE_RATE
    path = 2 * (metres + speed * CHIRP_SECONDS * chirp) + receiver * np.sin(angle) * 0.00195
    echo = 300 * np.exp(2j * np.pi * path / LIGHT * (START + SLOPE * time))
    leakage = 600 * np.exp(2j * np.pi * 0.08 / LIGHT * SLOPE * time)
    noise = np.random.default_rng(seed).normal(0, 5, (frames, *echo.shape, 2)) @ [1, 1j]
    return echo + leakage + noise


def words(values, lanes=2, real=False, q_first=True, bits=16, reorder=False, toggle=False):
    parts = [values.real] if real else [values.real, values.imag][:: -1 if q_first else 1]
    if lanes == 2:
        rows = np.hstack([part.reshape(-1, 2) for part in parts])
    else:
        unused = [(0, 0), (0, 4 - values.shape[2])]
        rows = np.hstack([np.pad(p.swapaxes(2, 3).reshape(-1, p.shape[2]), unused) for p in parts])
    flat = rows.round().astype(int).ravel() % 2**bits
    if reorder:
        sent, flat = (
            flat.reshape(-1, 2 * lanes),
            np.empty((len(flat) // 2 // lanes, 2 * lanes), int),
        )
        for at in range(2 * lanes):
            flat[:, at % lanes * 2 + at // lanes] = sent[:, at]
    return ((flat + 0x8000 * toggle) % 2**16).astype("<u2").tobytes()


def datagrams(content):
    return [
        struct.pack("<IQ", 1 + start // 1456, start)[:10] + content[start : start + 1456]
        for start in range(0, len(content), 1456)
    ]


def write_infineon(folder, metres=0.4, speed=0.5, frames=5, **changes):
    sensor = folder / "RadarIfxAvian_00"
    sensor.mkdir(parents=True)
    shape = {
        "start_frequency_Hz": 58e9,
        "end_frequency_Hz": 63e9,
        "sample_rate_Hz": 2e6,
        "num_samples_per_chirp": 64,
        "num_chirps_per_frame": 32,
        "mimo_mode": "off",
        "chirp_repetition_time_s": 5e-4,
        "frame_repetition_time_s": 0.05,
        "if_gain_dB": 23,
        "rx_antennas": [1, 2, 3],
        "tx_antennas": [1],
        "tx_power_level": 31,
        **changes,
    }
    (sensor / "config.json").write_text(json.dumps({"device_config": {"fmcw_single_shape": shape}}))
    for beside in (folder / "meta.json", sensor / "meta.json", sensor / "radar_timestamp.csv"):
        beside.write_text("1653497629.97\n1653497630.02\n")
    np.save(sensor / "temperature.npy", np.ones(5))
    delay = 2 * (metres + speed * 5e-4 * np.arange(32)[:, None]) / LIGHT
    echo = 200 * np.cos(2 * np.pi * delay * (58e9 + 5e9 * np.arange(64) / 64))
    noise = np.random.default_rng(0).normal(0, 3, (frames, 3, 32, 64))
    np.save(sensor / "radar.npy", (1700 + echo + noise).round().astype(np.uint16))
    return folder


def write_acconeer(path, point=3, speed=0.5, frames=5, sessions=1, sweep_rate=1000.0):
    """With no `sessions`, in the layout of 2022."""
    run = {"start_point": 40, "num_points": 6, "step_length": 12, "profile": "PROFILE_1"}
    sensor = {"sweep_rate": sweep_rate, "frame_rate": None, "sweeps_per_frame": 16}
    echo = np.random.default_rng(0).normal(0, 5, (frames, 16, 6, 2)) @ [1, 1j]
    echo[:, :, point] += 500 * np.exp(2j * np.pi * speed * np.arange(16) / sweep_rate / 0.0025)
    records = np.rec.fromarrays([echo.real, echo.imag], [("real", "<i2"), ("imag", "<i2")])
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file["generation"], file["lib_version"] = "a121", "7.0.0"
        file["server_info"] = json.dumps({"ticks_per_second": 10**6})
        for name in [f"sessions/session_{n}" for n in range(sessions)] or ["session"]:
            config = {"groups": [{"1": {**sensor, "subsweeps": [run]}}]}
            file[f"{name}/session_config"] = json.dumps(config)
            entry = file.create_group(f"{name}/group_0/entry_0")
            entry["metadata"] = json.dumps({"base_step_length_m": 0.0025, "max_sweep_rate": 9e3})
            entry["result/frame"], entry["result/tick"] = records, 20_000 * np.arange(frames)
    return path
