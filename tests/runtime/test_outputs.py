"""No command destroys an input, or replaces a link or a pipe with a plain file."""

import csv
import json
import os
import stat
import threading

import numpy as np
import pytest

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
    reader = threading.Thread(target=lambda: piped.append(pipe.read_bytes()), daemon=True)
    reader.start()
    run("inspect", tmp_path / "a.npy", "--sheet", pipe)
    reader.join(20)
    assert piped == [(tmp_path / "sheet.png").read_bytes()]
    assert (tmp_path / "link.png").is_symlink()
    assert stat.S_ISFIFO(pipe.stat().st_mode)
    assert "cannot write" in run("inspect", tmp_path, "--sheet", "/proc/sheet.png", code=2).stderr


def test_predict_and_eval_write_csv_in_which_names_stay_text(
    onnx_file, chips, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    np.savez("=1+1.npz", frames=chips[[0, 60, 120]], labels=["car", "@SUM(A1)", 'a,"b"\né'])
    lines = run("predict", onnx_file, "=1+1.npz", "--csv", "p.csv", "--json", "--errors").stdout
    summary = json.loads(run("eval", onnx_file, "=1+1.npz", "--csv", "e.csv", "--json").stdout)
    assert (summary["right"], summary["wrong"]) == (1, 0)
    predicted, judged = (
        list(csv.DictReader((tmp_path / name).read_text("utf-8-sig").splitlines()))
        for name in ("p.csv", "e.csv")
    )
    assert [row["truth"] for row in judged] == ["car", "'@SUM(A1)", 'a,"b"\\né']
    for wanted, *rows in zip(map(json.loads, lines.splitlines()), predicted, judged, strict=True):
        assert float(rows[0]["error car"]) == pytest.approx(wanted["errors"]["car"], rel=1e-5)
        for row in rows:
            assert (row["file"], int(row["seq"])) == ("'=1+1.npz", wanted["seq"])
            assert row["label"] == wanted["label"]
            assert 0.5 < float(row["confidence"]) == pytest.approx(wanted["confidence"], rel=1e-5)
    run("predict", onnx_file, "=1+1.npz", "--csv", "=1+1.npz", code=2)
