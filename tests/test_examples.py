import csv
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread

import fastrecover as fr

EXAMPLES = Path(__file__).parent.parent / "examples"


def run(*command):
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PATH": path})
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_batch_job_asks_nothing_the_second_time(tmp_path):
    job = sys.executable, EXAMPLES / "batch_job.py", tmp_path
    assert "asking about" in run(*job)
    assert "asking about" not in run(*job)
    truth = fr.datasets.make_clusters(200_000, 4, 5, 0.5, seed=0)[1]
    assert len(set(zip(truth, np.load(tmp_path / "codes.npy"), strict=True))) == 5


def test_the_labelling_tool(tmp_path):
    shown = run(sys.executable, EXAMPLES / "labelling_tool.py", tmp_path)
    assert re.search(r"Still pending: \[\d+, \d+\].*not finished.*Wrong: 0\n", shown, re.DOTALL)


@pytest.mark.parametrize("language", ["python", "node"])
def test_the_oracle_and_the_wrapper(tmp_path, language):
    source, labels = tmp_path / "points.npy", tmp_path / "labels.csv"
    points = np.random.default_rng(0).random((2000, 2)) + np.repeat([[-3], [2]], 1000, axis=0)
    np.save(source, points)
    if language == "python":
        oracle = shlex.join([sys.executable, str(EXAMPLES / "oracle.py")])
        run("fastrecover", "recover", source, "--hull-margin=1", "--command", oracle, "-o", labels)
    elif shutil.which("node"):
        assert "2000 rows labelled" in run("node", EXAMPLES / "wrapper.js", source, labels)
    else:
        pytest.skip("needs Node.js")
    found = [row["label"] for row in csv.DictReader(labels.read_text().splitlines())]
    assert found == ["left"] * 1000 + ["right"] * 1000


def test_larger_batches_take_fewer_round_trips():
    lines = run(sys.executable, EXAMPLES / "batch_costs.py", "100").splitlines()
    trips = np.array([re.findall(r"/ (\d+)", line) for line in lines], int)
    assert trips.shape == (6, 3)
    assert (np.diff(trips) < 0).all()


def test_the_picture(tmp_path):
    run(sys.executable, EXAMPLES / "picture.py", tmp_path / "result.png")
    assert imread(tmp_path / "result.png").std() > 0.1


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")
def test_the_walk_through_as_the_page_gives_it(tmp_path, monkeypatch):
    page = (EXAMPLES.parent / "docs" / "examples.md").read_text("utf-8")
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    run("sh", "-ec", re.findall(r"```sh\n(.*?)```", page, re.DOTALL)[0])
    words = {"billing": "invoice", "delivery": "parcel", "account": "password"}
    tickets = map(json.loads, Path("tickets.jsonl").read_text().splitlines())
    rows = list(csv.DictReader(Path("labels.csv").read_text().splitlines()))
    right = [words[row["label"]] in t["text"] for row, t in zip(rows, tickets, strict=True)]
    assert list(rows[0]) == ["ticket", "label", "source", "probability"]
    assert np.mean(right) >= 0.99
    assert sum(row["source"] == "asked" for row in rows) < 500
