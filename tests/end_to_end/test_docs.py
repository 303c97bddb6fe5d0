"""The manual's `sh` and `python` blocks, run in order in one folder as a reader would."""

import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import click
import pytest

from helpers import ROOT
from kaadar.cli import COMMANDS, main
from kaadar_train.recipe import SETTINGS

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# Full training is measured in benchmarks/. Here it is cut short, and nothing else is changed.
SHORT_TRAINING = {
    r"(kaadar train (?!.*--recipe).*?)( +#.*)?$": r"\1 --recipe steps=100",
    r"(= train\(.*)\)$": r'\1, recipe="steps=20")',
}


def blocks(page):
    for language, text in re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.M | re.S):
        for pattern, replacement in SHORT_TRAINING.items():
            text = re.sub(pattern, replacement, text, flags=re.M)
        yield language, text


def with_free_ports(text, ports):
    """Each port on a page becomes a free one, and the default ones are given explicitly."""
    text = re.sub(r"kaadar watch(?= +[&#-])", "kaadar watch tcp://127.0.0.1:5556", text)
    text = re.sub(r"kaadar status$", "kaadar status tcp://127.0.0.1:5555", text, flags=re.M)
    text = re.sub(r"kaadar send (?!.*--to)", "kaadar send --to tcp://127.0.0.1:5555 ", text)
    return re.sub(r"(?<=:)\d{4}\b", lambda port: ports[port[0]], text)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("manual")


def run_page(name, folder, beside_a_server=False):
    listeners = {
        port: socket.create_server(("127.0.0.1", 0))
        for port in ("4098", "5555", "5556", "6555", "6556")
    }
    ports = {port: str(listener.getsockname()[1]) for port, listener in listeners.items()}
    for listener in listeners.values():
        listener.close()
    script = "".join(
        text if language == "sh" else f"python - <<'END'\n{text}END\n"
        for language, text in blocks(ROOT / name)
    )
    script = f"kaadar serve model.onnx &\n{script}" if beside_a_server else script
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "KAADAR_FRAMES": f"tcp://127.0.0.1:{ports['5555']}",
        "KAADAR_DECISIONS": f"tcp://127.0.0.1:{ports['5556']}",
    }
    with (folder / "output").open("w+") as output:
        shell = subprocess.Popen(
            ["bash", "-exc", with_free_ports(script, ports)],
            cwd=folder, env=environment, stdout=output, stderr=output, start_new_session=True,
        )  # fmt: skip
        try:
            shell.wait()
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)  # whatever the page left in the background
        output.seek(0)
        assert shell.returncode == 0, output.read()
        return output.read()


@pytest.mark.timeout(400)  # it runs seven pages, each of which builds on those before
def test_the_manuals_commands_and_snippets_work(folder):
    assert "held-out accuracy" in run_page("docs/chips.md", folder)
    assert re.search(r"added +aircraft", run_page("docs/teaching.md", folder))
    assert "Decision(stream='mast-3'" in run_page("docs/python.md", folder, beside_a_server=True)
    assert "wrote zhang.kaa" in run_page("docs/recipes.md", folder)
    assert re.search(r"known +aircraft", run_page("docs/serving.md", folder))
    assert '"scene": "scene.png"' in run_page("docs/scenes.md", folder)
    (folder / "chips").symlink_to("data/train")
    (folder / "new-chips").symlink_to("data/test")
    (folder / "scene.png").symlink_to("data/scene.png")
    assert "NOVELTY" in run_page("README.md", folder)


def test_the_page_on_raw_captures_works(folder):
    assert "TI frames of 16x2x128" in run_page("docs/radar.md", folder)


def test_the_page_on_motion_works(folder):
    assert re.search(r"added +wiggle", run_page("docs/motion.md", folder))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        if target.startswith("https://"):
            continue
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall("^#+ (.+)", path.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_every_command_option_and_recipe_setting_is_documented():
    manual = "".join(page.read_text() for page in PAGES)
    assert [name for name in COMMANDS if f"kaadar {name}" not in manual] == []
    options = [each for name in COMMANDS for each in main.get_command(None, name).params]
    flags = [
        each.opts[-1] for each in options if isinstance(each, click.Option) and not each.hidden
    ]
    assert [flag for flag in flags if f"`{flag}" not in manual] == []
    assert [name for name in SETTINGS if f"`{name}`" not in manual] == []
