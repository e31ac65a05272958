"""The commands, their options, and the messages for mistakes."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import click
import numpy as np
import pytest

import fastrecover as fr
from command_line import ASKING, NAMES, RECOVER, cli, save, written
from fastrecover.cli import main
from oracles import X, same_partition, y

pytestmark = pytest.mark.usefixtures("folder")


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


@pytest.mark.parametrize("assume", ["", "--metric-margin 0.01 --metric cityblock", "--pairs"])
def test_other_assumptions_and_questions(assume):
    cli(f"recover t.csv --features a,b --truth kind --seed 0 -o out.csv {assume}")
    assert same_partition(written()["label"], y)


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


def test_arguments_are_never_expanded_as_globs(monkeypatch):
    seen = {}
    monkeypatch.setattr(click.Command, "main", lambda self, **options: seen.update(options))
    main()
    assert seen == {"windows_expand_args": False}


@pytest.mark.parametrize(("count", "source"), [("3", "proved"), ("", "guessed")])
def test_separable_with_or_without_a_count(count, source):
    cli(f"recover t.csv --id name --truth kind --separable {count} --seed 0 -o out.csv")
    assert written()["label"] == NAMES[y].tolist()
    assert set(written()["source"]) == {"asked", source}
