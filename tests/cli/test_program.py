"""Another program as the oracle."""

import json
import os
import shlex
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest

from command_line import ASKING, NAMES, RECOVER, answers, cli, posix, save, written
from oracles import X, same_partition, y

pytestmark = pytest.mark.usefixtures("folder")


def child(reply, before=""):
    """A command that logs each request in asked.log, and prints this expression."""
    Path("child.py").write_text(
        f"import json, os, sys, time\ny = {y.tolist()}\n"
        "for turn, line in enumerate(sys.stdin):\n"
        f"    request = json.loads(line); {before}\n"
        "    with open('asked.log', 'a') as log: log.write(line)\n"
        f"    print(json.dumps({reply}), flush=True)\n"
    )
    return "--command", "exec " + shlex.join([sys.executable, "child.py"])


def requests():
    return [json.loads(line) for line in Path("asked.log").read_text().splitlines()]


LABELS = "{'labels': [y[row] for row in request['rows']]}"


@posix
def test_a_command_that_dies_is_resumed_without_a_repeat():
    failed = cli(ASKING + "--batch-size 3", *child(LABELS, "turn == 2 and sys.exit(7)"), code=1)
    assert "exit code 7" in failed.stderr
    summary = json.loads(cli(ASKING + "--batch-size 3 --json", *child(LABELS)).stdout)
    rows = [row for request in requests() for row in request["rows"]]
    assert summary["n_queries"] == len(rows) == len(set(rows))
    assert written()["label"] == list(map(str, y))
    first = rows[:3]
    ids = [f"p{row}" for row in first]
    assert requests()[0] == {"rows": first, "ids": ids, "points": X[first].tolist()}


@posix
def test_a_command_may_answer_pairs():
    cli(ASKING + "--pairs", *child("{'same': [y[i] == y[j] for i, j in request['pairs']]}"))
    assert same_partition(written()["label"], y)
    assert np.shape(requests()[0]["points"]) == (1, 2, 2)


@posix
def test_labels_of_different_types_stay_distinct_in_text():
    cli(ASKING, *child("{'labels': [[0, '0', ''][y[row]] for row in request['rows']]}"))
    assert same_partition(written()["label"], y)


@posix
@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ("'hello'", "must reply with one line"),
        ("{'labels': [1, 2]}", "one answer for each of 1 rows"),
        ("{'labels': [{}]}", "gave {} among its labels"),
        ("time.sleep(60)", "no reply in 2 s"),
        ("{'labels': [1], 'rows': [-1]}", "but replied about [-1]"),
        ("{'labels': ['x' * 2**24]}", "over 16 MiB"),
    ],
)
def test_a_command_that_breaks_the_protocol_is_named(reply, message):
    assert message in cli(ASKING + "--timeout 2", *child(reply), code=1).stderr


@posix
def test_the_valid_answers_of_a_batch_are_kept():
    reply = "{'labels': [float('nan')] + [y[row] for row in request['rows'][1:]]}"
    assert "gave nan" in cli(ASKING + "--batch-size 8", *child(reply), code=1).stderr
    assert answers() == {row: y[row] for row in requests()[0]["rows"][1:]} != {}


@posix
@pytest.mark.parametrize("delay", [0, 0.1])
def test_a_doubled_reply_is_an_error_and_leaves_no_wrong_answer(delay):
    twice = (
        f"turn == 5 and print(json.dumps({LABELS}), flush=True); time.sleep({delay} * (turn > 4))"
    )
    assert "more replies" in cli(ASKING + "--budget 12", *child(LABELS, twice), code=1).stderr
    kept = answers()
    assert kept == {row: y[row] for row in kept} != {}
    assert not Path("out.csv").exists()
    cli(ASKING, *child(LABELS))
    assert written()["label"] == list(map(str, y))


@posix
@pytest.mark.parametrize(("ending", "code"), [("timeout", 1), ("SIGTERM", 143), ("done", 0)])
def test_nothing_outlives_the_command(tmp_path, ending, code):
    (scratch := tmp_path / "scratch").mkdir()
    oracle = child(LABELS if ending == "done" else "time.sleep(100)")[1]
    options = ["--command", f"sleep 100 >/dev/null & echo $$ $! >p; mv p pids; {oracle}"]
    options += ["--timeout", "2"] * (ending == "timeout")
    command = [sys.executable, "-m", "fastrecover", *ASKING.split(), *options]
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(scratch)}) as process:
        while not Path("pids").exists() and process.poll() is None:
            time.sleep(0.02)
        if ending == "SIGTERM":
            assert os.listdir(scratch)
            process.terminate()
    assert (process.returncode, os.listdir(scratch)) == (code, [])
    for pid in map(int, Path("pids").read_text().split()):
        with suppress(psutil.NoSuchProcess):
            assert psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


@posix
def test_known_labels_are_not_asked_again_and_match_a_programs_numbers():
    save(range(len(X)), [f"{label}.0" if row < 30 else "" for row, label in enumerate(y)])
    cli(RECOVER + "--known kind -o out.csv", *child(LABELS))
    assert min(row for request in requests() for row in request["rows"]) >= 30
    assert same_partition(written()["label"], y)
    assert written()["source"][:30] == ["asked"] * 30


@posix
def test_a_program_is_shown_cells_in_place_of_points():
    cli(ASKING + "--show kind", *child("{'labels': [cell['kind'] for cell in request['cells']]}"))
    assert written()["label"] == NAMES[y].tolist()
    assert list(requests()[0]) == ["rows", "ids", "cells"]


@posix
def test_a_counter_is_no_feature_but_keeps_its_place_in_the_protocol():
    Path("t.csv").write_text(
        "id,a,b\n" + "".join(f"{i},{'' if i == 7 else a},{b}\n" for i, (a, b) in enumerate(X))
    )
    done = cli("recover t.csv --hull-margin 0.5 --seed 0 --json -o out.csv", *child(LABELS))
    assert json.loads(done.stdout)["features"] == ["a", "b"]
    assert done.stderr.count("Note: ") == 1
    assert [[7, None, X[7, 1]]] in [request["points"] for request in requests()]
    assert (written()["label"], written()["source"][7]) == (list(map(str, y)), "asked")


@posix
@pytest.mark.parametrize("features", ["", "--ignore a,b"])
def test_a_prior_with_scores_with_or_without_features(features):
    scores = np.random.default_rng(0).random(len(X))
    save(range(len(X)), np.where(scores < 0.04, 0, y))
    np.savetxt("scores.txt", scores)
    line = (
        f"recover t.csv --id name --max-error 0.02 --seed 0 --batch-size 16 -o out.csv {features}"
    )
    if not features:  # The journal then has numbers, where the prior has text.
        cli(line + " --ignore kind --budget 5", *child(LABELS), code=3)
    done = cli(line + " --json --prior kind --prior-score scores.txt", *child(LABELS))
    summary, table = json.loads(done.stdout), written()
    assert (len(summary["classes"]), summary["n_queries"] < 500) == (3, True)
    assert np.mean(np.array(table["label"], int) != y) <= 0.02
    chances, guessed = np.array(table["probability"], float), np.equal(table["source"], "guessed")
    assert (chances[~guessed] == 1).all()
    assert 0.5 < chances[guessed].mean() < 1
