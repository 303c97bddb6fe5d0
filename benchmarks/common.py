"""What the benchmarks share: reading public data, running commands, and printing tables."""

import os
import platform
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from kaadar.files.datasets import read_chunks
from kaadar.files.layout import Layout
from kaadar.files.listing import find_labelled
from kaadar.model.frames import centre_crop

KAADAR = [sys.executable, "-m", "kaadar"]
WORK = Path(__file__).parent.parent / "build"


def read_chips(folder, size):
    """A folder's chips, centre-cropped, with their labels and paths."""
    chunks = list(read_chunks(find_labelled(Path(folder)), Layout()))
    chips = np.stack([centre_crop(chunk.frames[0, 0], size, size) for chunk in chunks])
    return chips, np.array([b.labels[0] for b in chunks]), [b.source.path for b in chunks]


def azimuths(mstar, paths):
    rows = [line.split(",") for line in (mstar / "index.csv").read_text().splitlines()[1:]]
    table = {mstar / row[0]: float(row[3] or "nan") for row in rows}
    return np.array([table[path] for path in paths])


def measured(*arguments):
    """Run a kaadar command. Gives its output, its seconds and its peak memory in MiB."""
    # A small parent in between, since a child's peak starts from that of whoever forked it.
    parent = (
        "import resource, subprocess, sys; code = subprocess.call(sys.argv[1:]);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss); sys.exit(code)"
    )
    began = time.perf_counter()
    command = [sys.executable, "-S", "-c", parent, *KAADAR, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True)
    seconds = time.perf_counter() - began
    if result.returncode:
        raise RuntimeError(result.stderr)
    output, _, peak = result.stdout.rstrip().rpartition("\n")
    return output, seconds, int(peak) / 1024


def markdown(heading, rows):
    lines = [heading, ["---"] * len(heading), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines) + "\n"


def hardware():
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    name = found[1] if found else platform.machine()
    return f"{name}, {os.cpu_count()} cores, Python {platform.python_version()}"
