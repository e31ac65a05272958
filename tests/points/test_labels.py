"""Labels from every container, and a Series matched to the right rows."""

import copy
from collections import namedtuple
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from fastrecover.points import as_points
from fastrecover.points.labels import (
    encode_labels,
    read_column,
    read_known,
    read_label,
    read_replies,
)

N, BIG = 300, 2**60 + 1
Y = np.arange(N) * 10
ORDER = np.random.default_rng(0).permutation(N)
INDEXES = {
    "default": pd.RangeIndex(N),
    "shuffled": pd.Index(ORDER),
    "filtered": pd.Index(np.arange(N) * 2 + 1),
    "text": pd.Index([f"r{row}" for row in ORDER]),
    "levels": pd.MultiIndex.from_arrays([ORDER % 7, ORDER]),
}
ARRAY = as_points(np.zeros((N, 1)))


def frame(index):
    return as_points(pd.DataFrame({"x": np.zeros(len(index))}, index))


class Tensor:
    def __init__(self, value):
        self.value = value

    def tolist(self):
        return self.value


@pytest.mark.parametrize(
    "gap",
    [None, np.nan, np.float32("nan"), pd.NA, pd.NaT, np.datetime64("NaT", "s"), np.ma.masked,
     pa.scalar(None, pa.int8()), Decimal("NaN"), Tensor(np.nan), np.ma.masked_all(1)],
)  # fmt: skip
def test_every_kind_of_gap_is_dont_know(gap):
    assert read_label(gap, "y", 0) is None


def test_a_wrapped_label_comes_out_plain():
    for value in (np.int64(BIG), np.array(BIG), np.array([[BIG]]), pa.scalar(BIG), Tensor([BIG])):
        label = read_label(value, "y", 0)
        assert (type(label), label) == (int, BIG)
    for label in (namedtuple("Sale", "item")(1), ("a",), np.datetime64(1, "ns"), ""):
        assert read_label(label, "y", 0) is label
    for value in ([1], np.ones(2), Tensor([1, 2])):
        with pytest.raises(TypeError, match="row 4 must be hashable"):
            read_label(value, "y", 4)


@pytest.mark.parametrize(
    "column",
    [
        [BIG, None, 2],
        pd.Series([BIG, None, 2], dtype="Int64"),
        pd.Series([BIG, None, 2], dtype=object).astype("category"),
        pd.DataFrame({"y": pd.array([BIG, None, 2])}),
        pl.Series([BIG, None, 2]),
        pl.DataFrame({"y": [BIG, None, 2]}),
        pa.chunked_array([[BIG], [None, 2]]),
        pa.table({"y": [BIG, None, 2]}),
        np.ma.masked_equal([BIG, -99, 2], -99),
        np.ma.masked_equal([[BIG], [-99], [2]], -99),
    ],
)
def test_a_column_keeps_its_gaps_and_is_not_rounded(column):
    points = as_points(np.zeros((3, 1)))
    assert read_column(column, points, "y").tolist() == [BIG, None, 2]
    items = read_replies(column, [0, 1, 2], points, "y")
    assert [read_label(item, "y", 0) for item in items] == [BIG, None, 2]
    with pytest.raises(ValueError, match="no label in row 1"):
        encode_labels(column, points)
    if not isinstance(column, list):
        assert read_known(column, points) == {0: BIG, 2: 2}


@pytest.mark.parametrize("index", INDEXES.values(), ids=INDEXES)
def test_a_reply_is_matched_to_the_rows_asked(index):
    y, rows = pd.Series(Y, index), np.array([250, 7, 90, 8])
    forms = [y.iloc[rows], pd.Series(Y[rows]), pd.Series(Y[rows], rows).sort_index()]
    for form in forms:
        assert read_replies(form, rows, ARRAY, "y") == Y[rows].tolist()
    for form in (*forms, y[y.index.isin(index[rows])]):
        assert read_replies(form, rows, frame(index), "y") == Y[rows].tolist()


def test_a_reply_with_two_readings_is_refused_unless_they_agree():
    assert read_replies(pd.Series(["a", "a"]), [1, 0], ARRAY, "y") == ["a", "a"]
    cases = [
        (pd.Series(["a", "b"]), [1, 0], ARRAY),
        (pd.Series(Y, ORDER), np.arange(N), ARRAY),
        (pd.Series([1, 2, 3], ["p", "p", "q"]), [0, 1, 2], frame(["p", "q", "p"])),
    ]
    for case in cases:
        with pytest.raises(ValueError, match="to_numpy"):
            read_replies(*case, "y")


@pytest.mark.parametrize("index", INDEXES.values(), ids=INDEXES)
def test_known_follows_the_index_of_the_frame(index):
    y, points = pd.Series(Y, index), frame(index)
    assert read_known(y.iloc[[40, 3]], points) == {40: 400, 3: 30}
    assert read_known(y.where(Y == 50), points) == {5: 50}
    assert read_known({3: None}, points) == {3: None}


def test_known_that_cannot_be_matched_is_refused():
    with pytest.raises(ValueError, match="not in X's index"):
        read_known(pd.Series({4: "a"}), frame(INDEXES["filtered"]))
    with pytest.raises(ValueError, match="twice"):
        read_known(pd.Series(["a", "b"], [4, 4]), ARRAY)
    for known, points in [(pd.Series(Y[:9]), frame(ORDER)), (pd.Series(Y, ORDER), ARRAY)]:
        with pytest.raises(ValueError, match="do not settle"):
            read_known(known, points)


def test_a_column_follows_the_index_of_the_frame():
    y = pd.Series(Y, INDEXES["text"])
    assert (read_column(y.sort_index(), frame(y.index), "y") == Y).all()
    assert (read_column(pd.Series(Y), frame(y.index), "y") == Y).all()
    assert (read_column(pd.Series(Y, ORDER), ARRAY, "y") == Y).all()
    assert read_column(Y, ARRAY, "y") is Y
    for other in (pd.Series(Y), y):
        with pytest.raises(ValueError, match="to_numpy"):
            read_column(other, frame(ORDER), "y")


def test_new_points_must_have_the_same_columns():
    table = pd.DataFrame(np.eye(2), columns=["a", "b"])
    points = as_points(table)
    assert copy.deepcopy(points) is points
    assert points.like(np.ones((5, 2))).n == 5
    for other in (table[["b", "a"]], pl.DataFrame({"a": [1], "c": [2]}), np.ones((1, 3))):
        with pytest.raises(ValueError, match="columns"):
            points.like(other)
