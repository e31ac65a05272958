"""What the tests of the command line share: a table, a way to run, and what a run leaves."""

import csv
import sys

import numpy as np
import pytest
from click.testing import CliRunner

import fastrecover as fr
from fastrecover.cli import main
from oracles import X

NAMES = np.array(["oak", "NA", "elm"])
RECOVER = "recover t.csv --id name --hull-margin 0.5 --seed 0 "
ASKING = RECOVER + "--ignore kind -o out.csv "
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell and terminal")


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


def answers():
    with fr.Recovery(X, fr.HullMargin(0.5), journal="out.csv.journal") as run:
        return run.answers
