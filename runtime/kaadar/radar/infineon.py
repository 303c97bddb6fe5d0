"""Recordings of Infineon's Radar Fusion GUI and ifxdaq: a folder for each sensor."""

import json
from pathlib import Path
from typing import Annotated

import msgspec

from kaadar.radar.description import LIGHT, Radar

FRAMES, SETTINGS = "radar.npy", "config.json"
SENSOR_FOLDER = "RadarIfx"

Positive = Annotated[float, msgspec.Meta(gt=0)]


class _SingleShape(msgspec.Struct):
    start_frequency_Hz: Positive
    end_frequency_Hz: Positive
    num_samples_per_chirp: Annotated[int, msgspec.Meta(ge=2)]
    num_chirps_per_frame: Annotated[int, msgspec.Meta(ge=1)]
    chirp_repetition_time_s: Positive
    frame_repetition_time_s: Positive
    rx_antennas: Annotated[tuple[int, ...], msgspec.Meta(min_length=1)]
    tx_antennas: tuple[int, ...] = (1,)
    mimo_mode: str = "off"


def is_recording(path: Path) -> bool:
    """Whether a file holds a sensor's frames, with their settings beside it."""
    if path.name != FRAMES:
        return False
    settings = path.with_name(SETTINGS)
    return path.parent.name.startswith(SENSOR_FOLDER) or (
        settings.is_file() and b'"device_config"' in settings.read_bytes()
    )


def from_config(text: str) -> Radar:
    try:
        modes = msgspec.convert(json.loads(text)["device_config"], dict[str, object])
        shape = msgspec.convert(modes.get("fmcw_single_shape"), _SingleShape | None)
    except (KeyError, TypeError, msgspec.ValidationError) as error:
        raise ValueError(f"it is not as Infineon's tools write it ({error})") from error
    if shape is None:
        raise ValueError(f"it uses {', '.join(modes)}, and kaadar supports only fmcw_single_shape")
    if shape.mimo_mode != "off" or len(shape.tx_antennas) != 1:
        raise ValueError("it uses several transmitters (mimo_mode), which kaadar does not support")
    bandwidth = shape.end_frequency_Hz - shape.start_frequency_Hz
    if bandwidth <= 0:
        raise ValueError("it uses a falling chirp, which kaadar does not support")
    wavelength = LIGHT / (shape.start_frequency_Hz + bandwidth / 2)
    return Radar(
        maker="Infineon",
        chirps=shape.num_chirps_per_frame,
        samples=shape.num_samples_per_chirp,
        transmitters=shape.tx_antennas,
        receivers=shape.rx_antennas,
        sampling="real",
        wavelength=wavelength,
        range_step=LIGHT / (2 * bandwidth),
        speed_step=wavelength / (2 * shape.num_chirps_per_frame * shape.chirp_repetition_time_s),
        frame_rate=1 / shape.frame_repetition_time_s,
    )
