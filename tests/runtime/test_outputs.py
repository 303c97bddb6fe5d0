"""No command destroys an input, or replaces a link or a pipe with a plain file."""

import os
import stat
import threading

import numpy as np

from helpers import run


def test_no_output_destroys_an_input(live_file, chips, tmp_path):
    (tmp_path / "data/car").mkdir(parents=True)
    np.savez(data := tmp_path / "data/car/d.npz", frames=chips[:3], labels=["car"] * 3)
    (tmp_path / "list.csv").write_text("path,label\ndata/car/d.npz,car")
    (tmp_path / "link").symlink_to(data)
    before = data.read_bytes(), live_file.read_bytes()
    for command in (
        ["train", data, "-o", data],
        ["train", tmp_path / "list.csv", "-o", tmp_path / "link"],
        ["enroll", live_file, tmp_path / "data", "-o", data],
        ["calibrate", live_file, data, "-o", data],
        ["eval", live_file, data, "--report", live_file],
        ["inspect", data, "--sheet", data],
    ):
        assert "would overwrite the input" in run(*command, code=2).stderr
    assert (data.read_bytes(), live_file.read_bytes()) == before


def test_links_and_pipes_are_written_through(chips, tmp_path):
    np.save(tmp_path / "a.npy", chips[0])
    (tmp_path / "link.png").symlink_to(tmp_path / "sheet.png")
    run("inspect", tmp_path / "a.npy", "--sheet", tmp_path / "link.png")
    os.mkfifo(pipe := tmp_path / "pipe")
    piped = []
    (
        reader := threading.Thread(target=lambda: piped.append(pipe.read_bytes()), daemon=True)
    ).start()
    run("inspect", tmp_path / "a.npy", "--sheet", pipe)
    reader.join(20)
    assert piped == [(tmp_path / "sheet.png").read_bytes()]
    assert (tmp_path / "link.png").is_symlink()
    assert stat.S_ISFIFO(pipe.stat().st_mode)
    assert "cannot write" in run("inspect", tmp_path, "--sheet", "/proc/sheet.png", code=2).stderr
