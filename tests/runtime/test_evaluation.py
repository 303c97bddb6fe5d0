import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import MOVES, clip, labels_of, run
from kaadar.evaluation.accuracy import auroc

SCORES = st.lists(st.integers(0, 5), min_size=1, max_size=20)
HOSTILE = "<script>$\\oops$"


@given(SCORES, SCORES)
def test_auroc_matches_scikit_learn_even_with_ties(known, unseen):
    oracle = pytest.importorskip("sklearn.metrics").roc_auc_score(
        [0] * len(known) + [1] * len(unseen), known + unseen
    )
    assert auroc(np.array(known), np.array(unseen)) == pytest.approx(oracle)


@pytest.fixture
def mixed(tmp_path, test_set, aircraft):
    labels = [*["truck"] * 10, *test_set[1][10:], *[HOSTILE] * len(aircraft)]
    np.savez(tmp_path / "mixed.npz", frames=np.concatenate([test_set[0], aircraft]), labels=labels)
    return tmp_path / "mixed.npz"


def test_the_figures_count_the_classifiers_decisions(onnx_file, classifier, mixed, chips, aircraft):
    summary = json.loads(run("eval", onnx_file, mixed, "--json").stdout)
    assert summary["accuracy"] == pytest.approx(0.95, abs=0.011)  # ten cars are labelled as trucks
    assert summary["accepted"] == 1 - labels_of(classifier.classify(chips)).count(None) / 200
    assert summary["rejected"] == labels_of(classifier.classify(aircraft)).count(None) / 60
    assert summary["auroc"] > 0.97
    assert summary["classes"]["truck"]["count"] == 60
    assert summary["events"] is None


def test_the_report_stands_alone_and_keeps_names_as_text(onnx_file, mixed, tmp_path):
    pytest.importorskip("matplotlib")
    assert "AUROC" in run("eval", onnx_file, mixed, "--report", tmp_path / "r.html").stdout
    page = (tmp_path / "r.html").read_text()
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert set(re.findall(r'(?:src|href)="(.{11})', page)) == {"data:image/"}
    assert page.count(" chart") == 4
    assert page.count("<figure>") >= 10


def test_a_clip_counts_once_and_a_short_one_is_undecided(motion_file, tmp_path):
    pytest.importorskip("matplotlib")
    for move in MOVES:
        (tmp_path / move).mkdir()
        np.save(tmp_path / move / "1.npy", clip(move, 100))
    np.save(tmp_path / "still" / "2.npy", clip("still", 101, length=5))
    summary = json.loads(
        run("eval", motion_file, tmp_path, "--json", "--report", tmp_path / "r").stdout
    )
    assert (summary["count"], summary["accuracy"], summary["undecided"]) == (3, 1, 1)


def test_rest_files_that_fire_are_counted_with_their_times(motion_file, tmp_path):
    for move, content in (("still", "closer"), ("further", "further")):
        (tmp_path / move).mkdir()
        np.save(
            tmp_path / move / "1.npy", np.concatenate([clip(move, 100, 30), clip(content, 101)])
        )
    summary = json.loads(run("eval", motion_file, tmp_path, "--rate", 10, "--json").stdout)
    false = [each for each in summary["events"]["mistakes"] if "still" in each["file"]]
    assert [each["label"] for each in false][-1:] == ["closer"]
    assert 3 < false[-1]["seconds"] < 4.2
    assert summary["events"]["false_an_hour"] == pytest.approx(
        summary["events"]["false"] * 3600 / 8.4
    )


def test_uncut_recordings_give_missed_events_false_events_and_delay(onnx_file, chips, tmp_path):
    np.save(tmp_path / "a.npy", np.concatenate([chips[:10], chips[100:110], chips[150:160]]))
    np.save(tmp_path / "b.npy", chips[:10])
    rows = "path,label,start,stop\na.npy,tank,10,20\na.npy,carrier,20,30\nb.npy,car,,\n"
    (tmp_path / "list.csv").write_text(rows)
    events = json.loads(run("eval", onnx_file, tmp_path / "list.csv", "--json").stdout)["events"]
    assert 2 <= events.pop("delay") <= 4
    mistakes = [(each["kind"], each["label"], each["file"]) for each in events["mistakes"]]
    file = str(tmp_path / "a.npy")
    assert mistakes == [("missed", "carrier", file), ("false", "truck", file)]
    assert {key: value for key, value in events.items() if isinstance(value, int | float)} == {
        "expected": 2,
        "hits": 1,
        "missed": 1,
        "false": 1,
        "exact_recordings": 0,
        "quiet_recordings": 1,
    }
