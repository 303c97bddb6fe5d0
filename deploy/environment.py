"""Make .venv in this checkout, with one of kaadar's extras at the tested versions.

    python3 deploy/environment.py train

`make` calls this, and it also works where there is no `make`. Any Python from 3.6 on can start it.
"""

import hashlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
VENV_PYTHON = VENV / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
PROJECT, CONSTRAINTS = ROOT / "pyproject.toml", ROOT / "constraints.txt"

CPU_INDEX = "https://download.pytorch.org/whl/cpu"
EXTRAS_WITH_TORCH = ("train", "test", "benchmarks")
# Also proves that it can make an environment, which Debian's Python cannot without python3-venv.
IDENTIFY = "import ensurepip, sys; print(sys.version_info[0], sys.version_info[1], sys.base_prefix)"


def supported_minors() -> range:
    bounds = re.search(r'requires-python = ">=3\.(\d+),<3\.(\d+)"', PROJECT.read_text("utf-8"))
    assert bounds
    return range(int(bounds.group(1)), int(bounds.group(2)))


def output_of(*command: object) -> str:
    """Empty if the command fails."""
    try:
        output = subprocess.check_output(list(map(str, command)), stderr=subprocess.DEVNULL)
    except (OSError, subprocess.CalledProcessError):
        return ""
    return output.decode(errors="replace")


def identity(*python: object) -> "tuple[str, ...] | None":
    """An interpreter's minor version and its installation, or None unless kaadar can use it."""
    found = re.fullmatch(r"3 (\d+) (.+?)\s*", output_of(*python, "-c", IDENTIFY))
    return found.groups() if found and int(found.group(1)) in supported_minors() else None


def find_python() -> "list[str]":
    """The one that runs this script if it fits, and otherwise the newest that does."""
    minors = supported_minors()
    named = [[f"python3.{minor}"] for minor in reversed(minors)]
    launched = [["py", f"-3.{minor}"] for minor in reversed(minors)]  # on Windows
    for python in [[sys.executable], *named, *launched]:
        if identity(*python):
            if python != [sys.executable]:
                print(f"{sys.executable} does not fit, so {' '.join(python)} is used", flush=True)
            return python
    sys.exit(
        f"kaadar needs Python 3.{minors[0]} to 3.{minors[-1]} with its venv module (Debian's "
        f"python3-venv), and none was found; this is Python {sys.version.split()[0]}. Install one, "
        "or name it, as in: make PYTHON=/path/to/python"
    )


def has_own_index() -> bool:
    """Whether the user has told pip where to look, in its files or through its variables."""
    settings = output_of(VENV_PYTHON, "-m", "pip", "config", "list")
    return bool(re.search(r"\.((extra-)?index-url|no-index|find-links)=", settings))


def install(*arguments: str, remedy: str = "") -> None:
    command = [str(VENV_PYTHON), "-m", "pip", "install", "--constraint", CONSTRAINTS.name]
    if subprocess.call([*command, *arguments], cwd=str(ROOT)):
        sys.exit(f"pip could not install {arguments[-1]}{remedy}")


def main(extra: str) -> None:
    python = find_python()
    if identity(VENV_PYTHON) != identity(*python) or not any(VENV_PYTHON.parent.glob("pip*")):
        if VENV.exists():
            print("replacing .venv, which is incomplete or was made by another Python", flush=True)
            shutil.rmtree(str(VENV))
        subprocess.check_call([*python, "-m", "venv", str(VENV)])
    stamp = VENV / f"{extra}.installed"
    wanted = hashlib.sha256(os.fsencode(ROOT) + PROJECT.read_bytes() + CONSTRAINTS.read_bytes())
    if stamp.exists() and stamp.read_bytes() == wanted.digest():
        return
    # Only on Linux does PyPI's PyTorch bring CUDA: gigabytes that kaadar does not use.
    if extra in EXTRAS_WITH_TORCH and sys.platform == "linux" and not has_own_index():
        remedy = "; for PyPI's much larger build, set PIP_INDEX_URL=https://pypi.org/simple"
        install("--no-deps", "--index-url", CPU_INDEX, "torch", remedy=remedy)
    print(f"installing kaadar[{extra}] into .venv, which takes a few minutes once", flush=True)
    install("--editable", f".[{extra}]")
    stamp.write_bytes(wanted.digest())


if __name__ == "__main__":
    main(*sys.argv[1:])
