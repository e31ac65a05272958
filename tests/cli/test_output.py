"""The file of labels that `recover` writes."""

import json
import os
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import fastrecover as fr
from command_line import ASKING, NAMES, RECOVER, answers, cli, save, written
from fastrecover.cli.tables import output
from oracles import X, y

pytestmark = pytest.mark.usefixtures("folder")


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


@pytest.mark.parametrize("name", ["old.csv", "old.parquet", "old.npy"])
def test_only_the_asked_rows_of_an_earlier_output_are_known(name):
    save(range(len(X)), labels := np.array(["=a", "b", "c"])[y])
    asked = json.loads(cli(RECOVER + f"--truth kind --json -o {name}").stdout)["n_queries"]
    cli(ASKING + f"--checks 0 --known {name}", typed="")
    assert answers() == {row: labels[row] for row in answers()}
    assert len(answers()) == asked
