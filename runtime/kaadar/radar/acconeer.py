"""Recordings of Acconeer's A121, as its Exploration Tool saves them in HDF5."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from kaadar.radar.description import Radar

WAVELENGTH = 0.005  # m, as Acconeer rounds it
TIMED_FRAMES = 10_000


def is_recording(file: Any) -> bool:
    return "sensor_config_dump" in file or {"generation", "lib_version"} <= file.keys()


def sessions(file: Any) -> Iterator[tuple[Radar, Any]]:
    """Each session's settings, and its data set of (frames, sweeps, points) records."""
    if "generation" not in file or file["generation"][()] != b"a121":
        raise ValueError("it is from Acconeer's A111, and kaadar supports only the A121")
    later = file.get("sessions", {})  # before 2023, a file held just one
    numbers = sorted(int(name.rpartition("_")[2]) for name in later)
    try:
        for session in [later[f"session_{number}"] for number in numbers] or [file["session"]]:
            entry = session["group_0/entry_0"]
            ticks_a_second = _json(file["server_info"])["ticks_per_second"]
            radar = _radar(_json(session["session_config"]), entry, ticks_a_second)
            yield radar, entry["result/frame"]
    except KeyError as error:
        raise ValueError(f"it lacks part of an A121 recording ({error.args[0]})") from error


def _radar(session: dict[str, Any], entry: Any, ticks_a_second: float) -> Radar:
    sensors = [sensor for group in session["groups"] for sensor in group.values()]
    if len(sensors) > 1:
        raise ValueError(
            "it uses several sensors or groups in one session, which kaadar does not support"
        )
    (sensor,), facts = sensors, _json(entry["metadata"])
    step, runs = facts["base_step_length_m"], sensor["subsweeps"]
    points = tuple(
        (run["start_point"] + number * run["step_length"]) * step
        for run in runs
        for number in range(run["num_points"])
    )
    sweep_rate = sensor["sweep_rate"] or facts["max_sweep_rate"]  # unless limited, flat out
    frame_rate = sensor["frame_rate"] or session.get("update_rate")
    gaps = np.diff(entry["result/tick"][:TIMED_FRAMES])
    if not frame_rate and len(gaps) and np.median(gaps) > 0:
        frame_rate = ticks_a_second / float(np.median(gaps))
    return Radar(
        maker="Acconeer",
        chirps=sensor["sweeps_per_frame"],
        samples=len(points),
        wavelength=WAVELENGTH,
        range_step=runs[0]["step_length"] * step,
        speed_step=WAVELENGTH / 2 * sweep_rate / sensor["sweeps_per_frame"],
        frame_rate=frame_rate,
        points=points,
        pulses=tuple(str(run["profile"]) for run in runs),
    )


def _json(text: Any) -> Any:
    return json.loads(text[()])
