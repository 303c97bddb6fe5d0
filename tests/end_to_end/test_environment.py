"""deploy/environment.py with real Pythons and a stand-in for pip, which only notes its calls."""

import os
import shutil
import subprocess
import sys

import pytest

from helpers import ROOT

# Python finds this in the working folder before the real one.
PIP = """
import os, sys
if "config" in sys.argv:
    print(os.environ["PIP_SAYS"])
else:
    print(*sys.argv[1:], file=open("calls", "a"))
    sys.exit("FAILS" in os.environ)
"""


@pytest.fixture
def checkout(tmp_path):
    (tmp_path / "deploy").mkdir()
    for name in ("deploy/environment.py", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path / name)
    (tmp_path / "pip.py").write_text(PIP)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / ".venv"], check=True)
    (tmp_path / ".venv/bin/pip").touch()
    return tmp_path


def set_up(checkout, extra="train", pip_says="", **variables):
    (checkout / "calls").write_text("")
    result = subprocess.run(
        [sys.executable, "deploy/environment.py", extra],
        cwd=checkout, env=os.environ | {"PIP_SAYS": pip_says, **variables},
        capture_output=True, text=True,
    )  # fmt: skip
    return result, (checkout / "calls").read_text().splitlines()


def test_pytorch_comes_from_its_cpu_index_and_only_once(checkout):
    first, second = set_up(checkout, pip_says="global.timeout='60'")[1]
    assert first.endswith("--no-deps --index-url https://download.pytorch.org/whl/cpu torch")
    assert second.endswith("--editable .[train]")
    assert set_up(checkout)[1] == []
    (checkout / "constraints.txt").write_text("")
    assert len(set_up(checkout)[1]) == 2


@pytest.mark.parametrize(
    ("extra", "pip_says"),
    [
        ("train", "global.index-url='https://mirror.example/simple'"),
        ("test", ":env:.extra-index-url='https://mirror.example/simple'"),
        ("train", "install.find-links='/wheels'"),
        ("test-plain", ""),
    ],
)
def test_the_users_own_index_is_left_alone_and_so_is_an_install_with_no_pytorch(
    checkout, extra, pip_says
):
    assert set_up(checkout, extra, pip_says)[1] == [
        f"install --constraint constraints.txt --editable .[{extra}]"
    ]


def test_a_failed_install_names_the_way_round_and_is_tried_again(checkout):
    result, calls = set_up(checkout, FAILS="1")
    assert (result.returncode, len(calls)) == (1, 1)
    assert "PIP_INDEX_URL" in result.stderr
    assert len(set_up(checkout)[1]) == 2


def test_another_pythons_environment_is_replaced(checkout):
    python = checkout / ".venv/bin/python"
    python.unlink()
    python.write_text(f"#!/bin/sh\necho 3 {sys.version_info.minor} /another/python")
    python.chmod(0o755)
    result, calls = set_up(checkout)
    assert "replacing .venv" in result.stdout
    assert python.is_symlink()
    assert len(calls) == 2


def test_a_python_that_does_not_fit_looks_for_one_that_does(checkout):
    project, minor = checkout / "pyproject.toml", sys.version_info.minor
    project.write_text(f'requires-python = ">=3.{minor + 50},<3.{minor + 52}"')
    result, calls = set_up(checkout)
    assert f"needs Python 3.{minor + 50} to 3.{minor + 51}" in result.stderr
    assert (result.returncode, calls) == (1, [])
    assert (checkout / ".venv/bin/pip").exists()

    fitting = checkout / f"python3.{minor + 50}"
    make = f'exec {sys.executable} "$@" --without-pip'
    fitting.write_text(f'#!/bin/sh\n[ "$1" = -c ] && exec echo 3 {minor + 50} /fits\n{make}')
    fitting.chmod(0o755)
    result, calls = set_up(checkout, PATH=f"{checkout}:{os.environ['PATH']}")
    assert (result.returncode, len(calls)) == (0, 2)
    assert f"does not fit, so {fitting.name} is used" in result.stdout
