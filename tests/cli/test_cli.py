import csv
import json
import os
import re
import select
import shlex
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import click
import numpy as np
import psutil
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import fastrecover as fr
from fastrecover.cli import main
from fastrecover.cli.tables import output
from fastrecover.points import columns
from oracles import X, same_partition, y

NAMES = np.array(["oak", "NA", "elm"])
RECOVER = "recover t.csv --id name --hull-margin 0.5 --seed 0 "
ASKING = RECOVER + "--ignore kind -o out.csv "
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell and terminal")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(columns, "_PIECE_ROWS", 400)
    save([f"p{row}" for row in range(len(X))], NAMES[y])


def save(ids, labels):
    with open("t.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(
            [["name", "a", "b", "kind"], *zip(ids, *X.T, labels, strict=True)]
        )


def cli(line, *more, code=0, typed=None):
    done = CliRunner().invoke(main, [*line.split(), *more], typed, catch_exceptions=False)
    assert done.exit_code == code, done.output
    return done


def written(name="out.csv"):
    with open(name, newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file, delimiter="," if name.endswith(".csv") else "\t")
    return dict(zip(header, map(list, zip(*rows, strict=True)), strict=True))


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


def test_the_demo_needs_only_the_base_install():
    extras = ["duckdb", "matplotlib", "sklearn", "dask", "pandas", "pyarrow", "polars"]
    code = f"import sys, runpy; sys.modules.update(dict.fromkeys({extras}))\n"
    command = [sys.executable, "-c", code + "runpy.run_module('fastrecover', run_name='__main__')"]
    demo = subprocess.run([*command, "demo"], capture_output=True, text=True)
    assert (demo.returncode, demo.stderr) == (0, "")
    assert re.search(r"Questions asked: \d+.*\nLabels wrong: +0 of 1,000,000\nTime: ", demo.stdout)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "duckdb", None)
    assert "fastrecover[tables]" in cli(ASKING, code=2).stderr
    np.savez("t.npz", X=X, y=y)
    cli("recover t.npz --truth y --hull-margin 0.5 -o out.csv")
    assert written()["label"] == list(map(str, y))


@pytest.mark.parametrize("command", ["", "demo", "recover", "margin"])
def test_help_has_examples(command):
    assert f"fastrecover {command}" in cli(f"{command} --help").stdout.partition("Examples:")[2]


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.parquet", "out.npy"])
def test_each_format_has_the_librarys_labels_and_sources(name):
    expected = fr.recover(X, NAMES[y].take, fr.HullMargin(0.5), seed=0)
    summary = json.loads(cli(RECOVER + f"--truth kind --json -o {name}").stdout)
    assert (summary["n_queries"], summary["wrong"]) == (expected.n_queries, 0)
    if name.endswith(".npy"):
        assert np.load(name).tolist() == list(zip(NAMES[y], expected.source, strict=True))
    else:
        table = pq.read_table(name).to_pydict() if name.endswith("parquet") else written(name)
        assert set(map(float, table.pop("probability"))) == {1}
        assert table == {
            "name": [f"p{row}" for row in range(len(X))],
            "label": NAMES[y].tolist(),
            "source": [fr.Source(source).name.lower() for source in expected.source],
        }
    assert sorted(os.listdir()) == [name, "t.csv"]


@pytest.mark.parametrize("assume", ["", "--metric-margin 0.01 --metric cityblock", "--pairs"])
def test_other_assumptions_and_questions(assume):
    cli(f"recover t.csv --features a,b --truth kind --seed 0 -o out.csv {assume}")
    assert same_partition(written()["label"], y)


def test_a_spent_budget_writes_what_there_is():
    np.savez("t.npz", X=X, y=y)
    cli("recover t.npz --truth y --hull-margin 0.5 --budget 2 -o out.parquet", code=3)
    table = pq.read_table("out.parquet").to_pydict()
    assert {(type(a), b) for a, b in zip(table["label"], table["source"], strict=True)} == {
        (int, "asked"),
        (type(None), "unresolved"),
    }


def test_formulas_stay_text_and_numbers_stay_numbers():
    save(["@SUM(A1)"] * len(X), np.array(["=1+1", "-7", "-x"])[y])
    cli(RECOVER + "--truth kind -o out.csv")
    assert set(written()["label"]) == {"'=1+1", "-7", "'-x"}
    assert set(written()["name"]) == {"'@SUM(A1)"}


def test_a_failed_write_leaves_the_old_output(monkeypatch):
    def fail(path, *_):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    Path("out.csv").write_text("old")
    monkeypatch.setattr(output, "_write_text", fail)
    assert "No space left" in cli(RECOVER + "--truth kind -o out.csv", code=1).stderr
    assert (Path("out.csv").read_text(), len(os.listdir())) == ("old", 2)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (RECOVER + "-o t.csv", "same file as FILE"),
        (RECOVER + "-o link.csv", "same file as FILE"),
        (RECOVER + "-o junk.parquet --truth junk.parquet", "same file as --truth"),
        (ASKING + "--journal out.csv", "same file as --journal"),
        (ASKING + "--journal junk.parquet", "not a journal"),
        (RECOVER + "-o no/out.csv", "no folder"),
        (RECOVER + "-o out.xlsx", "must end in"),
        (ASKING + "--features a,kind", "these columns: 'kind' (categories)"),
        (ASKING + "--separable 3", "cannot go together"),
        (ASKING + "--prior-score a", "needs --prior"),
        (RECOVER + "-o junk.parquet --known junk.parquet", "same file as --known"),
        (ASKING + "--metric-margin 1", "cannot go together"),
        (ASKING + "--hull-margin -1", "gamma must be at least 0"),
        (ASKING + "--encoding hex", "no text encoding"),
        ("recover junk.parquet -o out.csv", "junk.parquet"),
        ("recover none.csv -o out.csv", "does not exist"),
        ("margin t.csv --truth kind --id name --metric nearness", "nearness"),
    ],
)
def test_a_mistake_gets_a_message_and_changes_nothing(line, message):
    os.link("t.csv", "link.csv")
    Path("junk.parquet").write_text("junk" * 99)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    done = cli(line, code=2)
    assert message in done.stderr
    assert done.stdout == ""
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_margin_gives_the_librarys_figures():
    summary = json.loads(cli("margin t.csv --truth kind --id name --json").stdout)
    hull = fr.hull_margin(X, NAMES[y])
    assert summary["hull_margin"]["gamma"] == pytest.approx(hull.gamma)
    assert summary["hull_margin"]["cluster"] == hull.cluster
    assert summary["metric_margin"]["gamma"] == pytest.approx(fr.metric_margin(X, y).gamma)
    save(range(len(X)), ["one"] * len(X))
    assert '"gamma": "inf"' in cli("margin t.csv --truth kind --id name --json").stdout
    save(range(len(X)), ["one"] * (len(X) - 1) + [""])
    assert "no label in row 1499" in cli("margin t.csv --truth kind", code=2).stderr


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


def answers():
    with fr.Recovery(X, fr.HullMargin(0.5), journal="out.csv.journal") as run:
        return run.answers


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


def test_arguments_are_never_expanded_as_globs(monkeypatch):
    seen = {}
    monkeypatch.setattr(click.Command, "main", lambda self, **options: seen.update(options))
    main()
    assert seen == {"windows_expand_args": False}


@posix
def test_known_labels_are_not_asked_again_and_match_a_programs_numbers():
    save(range(len(X)), [f"{label}.0" if row < 30 else "" for row, label in enumerate(y)])
    cli(RECOVER + "--known kind -o out.csv", *child(LABELS))
    assert min(row for request in requests() for row in request["rows"]) >= 30
    assert same_partition(written()["label"], y)
    assert written()["source"][:30] == ["asked"] * 30


@pytest.mark.parametrize("name", ["old.csv", "old.parquet", "old.npy"])
def test_only_the_asked_rows_of_an_earlier_output_are_known(name):
    save(range(len(X)), labels := np.array(["=a", "b", "c"])[y])
    asked = json.loads(cli(RECOVER + f"--truth kind --json -o {name}").stdout)["n_queries"]
    cli(ASKING + f"--checks 0 --known {name}", typed="")
    assert answers() == {row: labels[row] for row in answers()}
    assert len(answers()) == asked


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


def test_a_person_sees_text_and_a_forecast_but_no_long_vector():
    rows = [{"v": [*point] * 9, "text": f"story {row}"} for row, point in enumerate(X.tolist())]
    Path("t.jsonl").write_text("\n".join(map(json.dumps, rows)))
    shown = cli("recover t.jsonl -o out.csv", typed="", code=3).stderr
    assert re.search(r"Forecast: about \d.*\nRow (\d+)\n  text: story \1\nLabel", shown)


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


@pytest.mark.parametrize(("count", "source"), [("3", "proved"), ("", "guessed")])
def test_separable_with_or_without_a_count(count, source):
    cli(f"recover t.csv --id name --truth kind --separable {count} --seed 0 -o out.csv")
    assert written()["label"] == NAMES[y].tolist()
    assert set(written()["source"]) == {"asked", source}


def test_control_characters_do_not_reach_the_terminal():
    save(["\x1b]0;title\x07\n\x9b2J"] * len(X), NAMES[y])
    shown = cli(ASKING, typed="", code=3).stderr
    assert r"name: \x1b]0;title\x07\n\x9b2J" in shown


def test_a_person_may_answer_pairs():
    assert "Type y or n" in cli(ASKING + "--pairs", typed="maybe\nN\nyes\n/q\n", code=3).stderr
    with fr.PairRecovery(X, journal="out.csv.journal") as run:
        assert list(run.answers.values()) == [False, True]


class Terminal:
    """The command line in a process of its own, on a real terminal."""

    def __init__(self, line):
        self.fd, theirs = os.openpty()
        command = [sys.executable, "-m", "fastrecover", *line.split()]
        self.process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs)
        os.close(theirs)

    def question(self):
        """The row that is asked about next, or None once the process has ended."""
        self.shown = ""
        while not self.shown.endswith("Label: "):
            if not select.select([self.fd], [], [], 120)[0]:
                self.process.kill()
            try:
                data = os.read(self.fd, 4096)
            except OSError:
                data = b""
            if not data:
                os.close(self.fd)
                return None
            self.shown += data.decode()
        return int(re.findall(r"Row (\d+)", self.shown)[-1])

    def type(self, text):
        os.write(self.fd, f"{text}\n".encode())
        return self.question()


@posix
def test_a_person_skips_undoes_quits_interrupts_and_finishes():
    terminal = Terminal(ASKING)
    skipped = terminal.question()
    slipped = terminal.type("/skip")
    following = terminal.type("slip")
    assert terminal.type("/undo") == slipped
    assert terminal.type(NAMES[y[slipped]]) == following
    assert terminal.type("/quit") is None
    assert terminal.process.wait() == 3
    assert written()["label"][slipped] == NAMES[y[slipped]]

    terminal = Terminal(ASKING)
    answered = [skipped, slipped, terminal.question()]
    terminal.type(NAMES[y[answered[-1]]])
    time.sleep(0.3)  # Python misses a signal that comes just as it starts to read.
    terminal.process.send_signal(signal.SIGINT)
    assert terminal.question() is None
    assert terminal.process.wait() == 130
    assert "resumes from the answers" in terminal.shown

    terminal = Terminal(ASKING)
    row = terminal.question()
    while row is not None:
        answered.append(row)
        row = terminal.type(NAMES[y[row]])
    assert terminal.process.wait() == 0
    assert len(answered) == len(set(answered))
    assert written()["label"] == NAMES[y].tolist()
