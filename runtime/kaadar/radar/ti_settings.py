"""TI's two descriptions of a capture: the SDK's `.cfg` commands, and mmWave Studio's JSON."""

import json
import math
import re
from collections import defaultdict
from typing import Any, NamedTuple

from kaadar.radar.description import LIGHT, Radar, Words

UNSUPPORTED_COMMANDS = {
    "advFrameCfg": "advanced frames (advFrameCfg)",
    "subFrameCfg": "advanced frames (subFrameCfg)",
    "contModeCfg": "continuous mode (contModeCfg)",
    "advChirpCfg": "advanced chirps (advChirpCfg)",
    "ddmPhaseShiftAntOrder": "Doppler division (DDMA), as on the AWR2944",
    "chirpComnCfg": "the commands of the xWRL6432 and xWRL6844 (chirpComnCfg)",
}


class Profile(NamedTuple):
    start: float  # GHz
    idle: float  # µs, like the next two
    adc_start: float
    ramp_end: float
    slope: float  # MHz/µs
    samples: int
    rate: float  # thousands of samples a second


class Chirp(NamedTuple):
    first: int
    last: int
    profile: int
    variations: list[float]  # of the profile's frequency, slope and times
    transmitters: int  # a mask


class Frame(NamedTuple):
    first_chirp: int
    last_chirp: int
    loops: int
    period: float  # ms


class Converter(NamedTuple):
    receivers: int  # a mask
    bits: int  # 0, 1 and 2 stand for 12, 14 and 16
    sampling: int  # 0 real, 1 complex 1x, 2 complex 2x
    lanes: int
    q_first: bool


def from_cfg(text: str) -> Radar:
    commands: dict[str, list[list[str]]] = defaultdict(list)
    for line in text.splitlines():
        # A transcript of the board's console has its prompt before each command.
        if words := line.partition("%")[0].rpartition(">")[2].split():
            commands[words[0]].append(words[1:])

    def every(name: str, *lengths: int) -> list[list[float]]:
        if name not in commands:
            raise ValueError(f"it has no {name} line")
        if odd := [row for row in commands[name] if len(row) not in lengths]:
            is_longer = name == "frameCfg" and len(odd[0]) > 7
            hint = "; the AWR2944's form is not supported" if is_longer else ""
            raise ValueError(f"{name} has {len(odd[0])} values, and not {lengths[0]}{hint}")
        try:
            return [[float(value) for value in row] for row in commands[name]]
        except ValueError as error:
            raise ValueError(f"{name} must hold numbers ({error})") from error

    for name, mode in UNSUPPORTED_COMMANDS.items():
        _refuse(name in commands, mode)
    if "bpmCfg" in commands:
        _refuse(any(row[-3] for row in every("bpmCfg", 4, 3)), "binary phase modulation (bpmCfg)")
    if "lvdsStreamCfg" in commands:
        *_, header, data, software = every("lvdsStreamCfg", 4)[-1]
        _refuse(
            header or data > 1 or software,
            "headers or other data among the samples (use lvdsStreamCfg -1 0 1 0)",
        )
    frame, buffer = every("frameCfg", 7)[-1], every("adcbufCfg", 5, 4)[-1]
    receivers, _, cascading = every("channelCfg", 3)[-1]
    bits, sampling = every("adcCfg", 2)[-1]
    _refuse(cascading, "cascaded chips")
    is_real, q_first, is_not_interleaved, _ = buffer[-4:]
    if bool(is_real) != (sampling == 0):
        raise ValueError("adcCfg and adcbufCfg disagree on whether samples are real or complex")
    # Only the chips with four lanes interleave their receivers, and their SDK has no subframes.
    is_named = re.search(r"Platform:\s*[xAI]WR(12|14|22)", text, re.IGNORECASE)
    lanes = 4 if is_named or len(buffer) == 4 or not is_not_interleaved else 2
    return _radar(
        {
            int(p[0]): Profile(p[1], p[2], p[3], p[4], p[7], int(p[9]), p[10])
            for p in every("profileCfg", 14)
        },
        [Chirp(int(c[0]), int(c[1]), int(c[2]), c[3:7], int(c[7])) for c in every("chirpCfg", 8)],
        Frame(int(frame[0]), int(frame[1]), int(frame[2]), frame[4]),
        Converter(int(receivers), int(bits), int(sampling), lanes, bool(q_first)),
    )


def from_studio(text: str) -> Radar:
    try:
        return _from_devices(json.loads(text)["mmWaveDevices"])
    except KeyError as error:
        raise ValueError(f"it lacks {error}, which mmWave Studio's JSON has") from error
    except (TypeError, IndexError) as error:
        raise ValueError(f"it is not as mmWave Studio writes it ({error})") from error


def _from_devices(devices: list[dict[str, Any]]) -> Radar:
    rf, capture = devices[0]["rfConfig"], devices[0]["rawDataCaptureConfig"]
    _refuse(len(devices) > 1 or _mask(rf["rlChanCfg_t"].get("cascading", 0)), "cascaded chips")
    waveform = rf.get("waveformType", "legacyFrameChirp")
    _refuse(waveform not in ("legacyFrameChirp", "singleFrameChirp"), f"the waveform {waveform}")
    _refuse(rf.get("rlBpmChirps"), "binary phase modulation (rlBpmChirps)")
    _refuse(rf.get("rlRfPhaseShiftCfgs"), "phase shifts for each chirp (DDMA)")
    packet = _mask(capture.get("rlDevDataPathCfg_t", {}).get("transferFmtPkt0", 1))
    _refuse(packet != 1, "chirp parameters or quality data among the samples (transferFmtPkt0)")
    frame, output = rf["rlFrameCfg_t"], rf["rlAdcOutCfg_t"]["fmt"]
    data = capture["rlDevDataFmtCfg_t"]
    receivers = _mask(rf["rlChanCfg_t"]["rxChannelEn"])
    lanes = _mask(capture["rlDevLaneEnable_t"]["laneEn"]).bit_count()
    # A chip with four lanes may turn off those that it has no receiver for.
    if lanes > 2 or (data.get("chInterleave") == 0 and lanes >= receivers.bit_count()):
        lanes = 4
    _refuse(lanes < 2, "a single LVDS lane")
    profiles = {
        p["profileId"]: Profile(
            p["startFreqConst_GHz"], p["idleTimeConst_usec"], p["adcStartTimeConst_usec"],
            p["rampEndTime_usec"], p["freqSlopeConst_MHz_usec"], p["numAdcSamples"],
            p["digOutSampleRate"],
        )
        for p in (each["rlProfileCfg_t"] for each in rf["rlProfiles"])
    }  # fmt: skip
    chirps = [
        Chirp(
            c["chirpStartIdx"], c["chirpEndIdx"], c["profileId"],
            [value for name, value in c.items() if "Var_" in name], _mask(c["txEnable"]),
        )
        for c in (each["rlChirpCfg_t"] for each in rf["rlChirps"])
    ]  # fmt: skip
    return _radar(
        profiles,
        chirps,
        Frame(
            *map(frame.get, ("chirpStartIdx", "chirpEndIdx", "numLoops", "framePeriodicity_msec"))
        ),
        Converter(
            receivers, output["b2AdcBits"], output["b2AdcOutFmt"], lanes, data["iqSwapSel"] == 1
        ),
    )


def _radar(
    profiles: dict[int, Profile], chirps: list[Chirp], frame: Frame, converter: Converter
) -> Radar:
    turns = _turns(chirps, frame)
    if (profile := profiles.get(turns[0].profile)) is None:
        raise ValueError(f"its chirps use the profile {turns[0].profile}, which it does not define")
    _refuse(profile.slope <= 0, "a slope that is zero or falling")
    _refuse(converter.sampling not in (0, 1, 2), f"the ADC format {converter.sampling}")
    _refuse(converter.bits not in (0, 1, 2), f"the code {converter.bits} for the ADC's bits")
    receivers = tuple(bit + 1 for bit in range(4) if converter.receivers >> bit & 1)
    _refuse(converter.lanes == 2 and len(receivers) == 3, "three receivers on two lanes")
    sizes = (frame.loops, frame.period, len(receivers), profile.samples - 1, profile.rate)
    if not all(
        0 < size < math.inf for size in (*sizes, profile.start, profile.ramp_end, profile.idle + 1)
    ):
        raise ValueError("its loops, period, receivers, samples, rate and times must be above zero")

    slope, rate = profile.slope * 1e12, profile.rate * 1e3
    sampled = profile.adc_start * 1e-6 + profile.samples / rate / 2  # the middle of the samples
    wavelength = LIGHT / (profile.start * 1e9 + slope * sampled)
    loop = len(turns) * (profile.idle + profile.ramp_end) * 1e-6
    columns = tuple(receiver - 1 for receiver in receivers)
    return Radar(
        maker="TI",
        chirps=frame.loops,
        samples=profile.samples,
        transmitters=tuple(turn.transmitters.bit_length() for turn in turns),
        receivers=receivers,
        sampling=("real", "complex", "complex 2x")[converter.sampling],
        wavelength=wavelength,
        range_step=LIGHT * rate / (2 * slope * profile.samples),
        speed_step=wavelength / (2 * frame.loops * loop),
        frame_rate=1000 / frame.period,
        words=Words(
            4 if converter.lanes == 4 else 2,
            converter.q_first and converter.sampling > 0,
            12 + 2 * converter.bits,
            columns if converter.lanes == 4 else (),
        ),
    )


def _turns(chirps: list[Chirp], frame: Frame) -> list[Chirp]:
    """The chirps of one loop, in which the transmitters take turns."""
    if not 0 <= frame.first_chirp <= frame.last_chirp < 512:
        raise ValueError("its frame must run from a first chirp to a last one under 512")
    turns = []
    for index in range(frame.first_chirp, frame.last_chirp + 1):
        if not (defined := [each for each in chirps if each.first <= index <= each.last]):
            raise ValueError(f"its frame uses chirp {index}, which it does not define")
        turns.append(defined[-1])
    masks = [turn.transmitters for turn in turns]
    _refuse(0 in masks, "a chirp with no transmitter")
    _refuse(max(map(int.bit_count, masks)) > 1, "several transmitters at once (BPM or DDMA)")
    _refuse(len({turn.profile for turn in turns}) > 1, "several profiles in one frame")
    _refuse(any(any(turn.variations) for turn in turns), "chirps that vary from their profile")
    return turns


def _mask(value: str | int) -> int:
    return int(str(value), 0)


def _refuse(is_used: object, mode: str) -> None:
    if is_used:
        raise ValueError(f"it uses {mode}, which kaadar does not support")
