"""Feed a kaadar server from an Infineon BGT60TR13C, set up as in one of the training recordings.

    python infineon_bgt60.py RECORDING/RadarIfxAvian_00/config.json [ENDPOINT [STREAM]]

The package ifxradarsdk comes with Infineon's Radar Development Kit.
"""

import json
import sys
from pathlib import Path

from ifxradarsdk.fmcw import DeviceFmcw
from ifxradarsdk.fmcw.types import FmcwSequenceChirp, FmcwSimpleSequenceConfig

from kaadar import Client

config, *address = sys.argv[1:]
recorded = json.loads(Path(config).read_bytes())["device_config"]["fmcw_single_shape"]
sequence = FmcwSimpleSequenceConfig(
    frame_repetition_time_s=recorded["frame_repetition_time_s"],
    chirp_repetition_time_s=recorded["chirp_repetition_time_s"],
    num_chirps=recorded["num_chirps_per_frame"],
    tdm_mimo=False,
    chirp=FmcwSequenceChirp(
        start_frequency_Hz=recorded["start_frequency_Hz"],
        end_frequency_Hz=recorded["end_frequency_Hz"],
        sample_rate_Hz=recorded["sample_rate_Hz"],
        num_samples=recorded["num_samples_per_chirp"],
        rx_mask=sum(1 << (antenna - 1) for antenna in recorded["rx_antennas"]),
        tx_mask=1,
        tx_power_level=recorded["tx_power_level"],
        lp_cutoff_Hz=recorded.get("aaf_cutoff_Hz", 500_000),
        hp_cutoff_Hz=recorded.get("hp_cutoff_Hz", 80_000),
        if_gain_dB=recorded["if_gain_dB"],
    ),
)
with DeviceFmcw() as sensor, Client(*address, drop_oldest=True) as client:
    sensor.set_acquisition_sequence(sensor.create_simple_sequence(sequence))
    while True:
        client.send(sensor.get_next_frame()[0])  # (receivers, chirps, samples), real
