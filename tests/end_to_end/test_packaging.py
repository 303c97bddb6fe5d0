"""The plain install stays plain, and imports run one way."""

import ast
import subprocess
import sys
from importlib.metadata import requires, version

import numpy as np
import pytest

from helpers import ROOT, run, without_modules
from kaadar.cli import COMMANDS, EXTRAS

LAYERS = {"runtime": "kaadar", "train": "kaadar_train", "export": "kaadar_export"}


def imports(folder):
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((path.name, alias.name.partition(".")[0]) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield path.name, node.module.partition(".")[0]


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [
        ("runtime", {"kaadar_train", "kaadar_export", "torch", "onnx", "sklearn", "spox"}),
        ("train", {"kaadar_export", "onnx", "spox"}),
    ],
)
def test_imports_run_one_way(folder, forbidden):
    assert [found for found in imports(folder) if found[1] in forbidden] == []


def test_the_cores_do_no_io():
    for folder in ("runtime/kaadar/client/core", "runtime/kaadar/stream", "runtime/kaadar/classes"):
        assert {module for _, module in imports(folder)}.isdisjoint({"zmq", "socket", "time"})


def test_scipy_is_imported_only_to_read_matlab_files():
    assert [name for folder in LAYERS for name, module in imports(folder) if module == "scipy"] == [
        "formats.py"
    ]


def test_onnxruntime_is_imported_in_one_place():
    homes = [
        name for folder in LAYERS for name, module in imports(folder) if module == "onnxruntime"
    ]
    assert homes == ["session.py"]


def test_the_plain_install_asks_for_nothing_heavy():
    plain = " ".join(line for line in requires("kaadar") if "extra" not in line)
    assert not any(name in plain for name in ("torch", "onnx>", "scipy"))
    assert all((ROOT / folder / name / "py.typed").exists() for folder, name in LAYERS.items())
    assert run("--version").stdout == f"kaadar {version('kaadar')}\n"


def without_extras(*arguments):
    return without_modules([*EXTRAS, "scipy", "sklearn"], *arguments)


def test_a_device_predicts_and_evaluates_without_extras(onnx_file, test_set, tmp_path):
    np.savez(tmp_path / "a.npz", frames=test_set[0][:2], labels=test_set[1][:2])
    assert "car" in without_extras("predict", onnx_file, tmp_path / "a.npz").stdout
    assert "accuracy  100.00%" in without_extras("eval", onnx_file, tmp_path / "a.npz").stdout


def test_a_missing_extra_is_named(onnx_file, tmp_path):
    (tmp_path / "a.h5").touch()
    assert "kaadar[train]" in without_extras("train", tmp_path, "-o", tmp_path / "m").stderr
    assert "kaadar[learn]" in without_extras("enroll", onnx_file, "-o", tmp_path / "m").stderr
    assert "kaadar[files]" in without_extras("predict", onnx_file, tmp_path / "a.h5").stderr


def test_no_commands_help_loads_torch():
    script = (
        "import sys; from kaadar.cli import main\n"
        f"for name in {list(COMMANDS)}: main([name, '--help'], standalone_mode=False)\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
