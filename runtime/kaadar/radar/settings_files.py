"""Reading a radar's settings from a maker's file, and finding the one that lies by a capture."""

from pathlib import Path

from kaadar.errors import DataError
from kaadar.radar import infineon, ti_settings
from kaadar.radar.description import Radar
from kaadar.text import some

SUFFIXES = (".cfg", ".json")
FOLDERS_SEARCHED = 3  # a session's, its class's, and the data set's
MAX_BYTES = 2**22


def read_radar(path: str | Path) -> Radar:
    """From TI's `.cfg`, mmWave Studio's JSON, or Infineon's `config.json`."""
    try:
        text = _text(Path(path))
        if '"device_config"' in text:
            return infineon.from_config(text)
        is_json = '"mmWaveDevices"' in text or text.lstrip().startswith("{")
        return ti_settings.from_studio(text) if is_json else ti_settings.from_cfg(text)
    except (OSError, ValueError, OverflowError, RecursionError) as error:
        why = getattr(error, "strerror", None) or error
        raise DataError(f"cannot take the radar's settings from {path}: {why}") from error


def settings_beside(capture: Path) -> Path | None:
    """TI's settings in a capture's folder or, failing that, in the nearest one above."""
    for folder in capture.absolute().parents[:FOLDERS_SEARCHED]:
        files = (each for each in sorted(folder.iterdir()) if each.suffix.lower() in SUFFIXES)
        found = [each for each in files if not each.name.startswith(".") and _is_from_ti(each)]
        names = capture.stem, capture.stem.removesuffix("_Raw_0")
        own = [each for each in found if each.stem.removesuffix(".mmwave") in names]
        if len(own or found) > 1:
            raise DataError(
                f"it lies beside several settings ({some(each.name for each in own or found)}); "
                "name its own with --radar"
            )
        if found:
            return (own or found)[0]
    return None


def _is_from_ti(path: Path) -> bool:
    if not path.is_file() or path.stat().st_size > MAX_BYTES:
        return False
    content = path.read_bytes()
    return b"channelCfg" in content or b'"mmWaveDevices"' in content


def _text(path: Path) -> str:
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise ValueError(f"it is over {MAX_BYTES // 2**20} MiB, so it holds no settings")
    if b"\0" in content:
        raise ValueError("it is no settings file, or its text is not UTF-8")
    return content.decode("utf-8-sig", errors="replace")  # only comments go beyond ASCII
