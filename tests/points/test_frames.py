"""Frames and stores: read exactly, a block at a time, and by the same rules in every library."""

import pickle
import tracemalloc
import warnings

import h5py
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import zarr

import fastrecover as fr
from fastrecover.points import as_points, columns, complete_points, encoding
from fastrecover.storage.fingerprint import fingerprint

N, BIG = 90, 2**60 + 1
X = np.random.default_rng(0).random((N, 3))
ROWS = np.array([80, 3, 41, 3, 0])


def chunked(data):
    table = pa.table(data)
    return pa.concat_tables([table[:7], table[7:7], table[7:50], table[50:]])


LIBRARIES = {
    "pandas": pd.DataFrame,
    "nullable": lambda data: pa.table(data).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "arrow": chunked,
}


@pytest.fixture(params=LIBRARIES)
def make(request, monkeypatch):
    monkeypatch.setattr(encoding, "_KEPT_VALUES", 0)
    monkeypatch.setattr(columns, "_PIECE_ROWS", 32)
    return LIBRARIES[request.param]


def values(points):
    whole = np.concatenate([block for _, block in points.blocks()])
    rows = ROWS[points.n > ROWS]
    assert (points.take(rows) == whole[rows]).all()
    return whole


def with_gap(cells, row):
    return [None if at == row else cell for at, cell in enumerate(cells)]


def test_numbers_booleans_and_vectors_are_coordinates(make):
    flag, count = X[:, 0] > 0.5, np.arange(N) % 7
    data = {"b": flag, "k": count, "e": X.tolist(), "t": [*map(str, X.tolist())]}
    points = as_points(make(data | {"w": [*map(str, flag)]}))
    expected = np.c_[flag, count, X, X, flag]
    assert (values(pickle.loads(pickle.dumps(points))) == expected).all()
    assert points.columns == ("b", "k", "e", "t", "w")
    assert fingerprint(points) == fingerprint(as_points(expected[:, :-1]))


@pytest.mark.parametrize(
    "column",
    [
        pd.Series(list(X)),
        pd.Series(list(X)).to_numpy(),
        pd.Series(list(X)).to_numpy().reshape(-1, 1),
        pl.Series(X.tolist()),
        pl.DataFrame({"e": X}),
        pa.array(list(X)),
        pd.DataFrame(X),
    ],
)
def test_a_column_of_vectors_is_a_table(column):
    assert (values(as_points(column)) == X).all()
    assert (values(as_points(column).like(X[:5])) == X[:5]).all()


@pytest.mark.parametrize("cells", ["exact", "encode", "stand_in"])
def test_a_whole_number_is_exact_or_refused(make, cells):
    assert as_points(make({"t": [2**60] * N, "x": X[:, 0]}), cells=cells).take(ROWS)[0, 0] == 2**60
    for column in ([1] * 40 + [BIG] * 50, [[1, 1]] * 40 + [[1, BIG]] * 50):
        with pytest.raises(ValueError, match=f"{BIG} in row 40, column 't'"):
            as_points(make({"t": column, "x": X[:, 0]}), cells=cells).validate()


def test_no_container_rounds_a_whole_number():
    rows = [[0.5, 1], [0.5, BIG]]
    gappy = [{"t": pd.array([None, BIG])}, {"t": pd.Series([0.5, BIG], dtype=object)}]
    others = [np.array(rows, object), [[0.5, 1], [0.5, np.int64(BIG)]], pl.DataFrame([[None, BIG]])]
    for table in (rows, *others, *map(pd.DataFrame, gappy)):
        with pytest.raises(ValueError, match=f"{BIG} in row 1"):
            as_points(table, cells="encode").validate()
    with pytest.raises(ValueError, match="cannot hold exactly"):
        fr.Hull(pd.DataFrame({"t": [1, BIG], "x": [0.5, 1]}))


MIXED = {
    "id": np.random.default_rng(1).permutation(N) * 3,
    "x": with_gap(X[:, 0].tolist(), 0),
    "e": with_gap(X[:, 1:].tolist(), 41),
    "colour": with_gap(["red", "blue", "green"] * 30, 5),
    "note": [f"{row} items" for row in range(N)],
    "day": np.arange(N).astype("datetime64[ms]"),
    "nested": [{"a": 1}] * N,
    "blank": [np.nan] * N,
}


def test_a_learner_gets_categories_and_gaps_as_features(make):
    with pytest.warns(UserWarning, match="'id' .*'note' .*'day' .*'nested' .*'blank' ") as notes:
        points = as_points(make(MIXED), cells="encode")
    assert (len(notes), points.features, len(points.incomplete)) == (1, ["x", "e", "colour"], 0)
    filled, rows = X.copy(), np.arange(N)
    filled[0, 0], filled[41, 1:] = X[1:, 0].mean(), np.delete(X, 41, 0)[:, 1:].mean(axis=0)
    hot = np.array(MIXED["colour"])[:, None] == ["blue", "green", "red"]
    assert np.allclose(values(points), np.c_[filled, rows == 0, rows == 41, hot])
    later = make({name: cells[30:] for name, cells in MIXED.items()})
    assert (values(points.like(later)) == values(points)[30:]).all()
    with pytest.raises(ValueError, match="must be a frame"):
        points.like(X)


def test_under_an_assumption_a_row_with_a_gap_copies_a_complete_one(make):
    with pytest.warns(UserWarning, match=r"'colour' \(categories\)"):
        points = as_points(make(MIXED), cells="stand_in")
    assert points.incomplete.tolist() == [0, 41]
    assert (values(points) == X[np.where(np.isin(range(N), [0, 41]), 1, range(N))]).all()
    assert points.like(make(MIXED)[30:]).incomplete.tolist() == [11]
    assert fingerprint(points) == fingerprint(as_points(points, cells="encode"))
    with pytest.raises(ValueError, match="missing cell in row 0"):
        complete_points(points)


def test_a_strict_reading_refuses_gaps_and_words(make):
    with pytest.raises(ValueError, match="'colour'"):
        as_points(make(MIXED))
    with pytest.raises(ValueError, match="NaN in row 0"):
        as_points(make({"x": MIXED["x"]})).validate()
    with pytest.raises(ValueError, match="NaN in row 0"):
        as_points(np.array([[np.nan]]), cells="encode").validate()


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([1.0] * 89 + [np.inf], "infinity in row 89, column 'c'"),
        ([[1.0, 2.0]] * 89 + [[1.0]], "vectors of 2 numbers, but row 89"),
        ([*map(str, X[:, 0])], "numbers as text in column 'c'"),
    ],
)
def test_a_bad_cell_is_named(make, column, message):
    with pytest.raises(ValueError, match=message):
        as_points(make({"x": X[:, 0], "c": column}), cells="encode")


def test_a_counter_stays_where_it_may_be_a_coordinate():
    def features(cells, **data):
        with warnings.catch_warnings(action="ignore"):
            points = as_points(pd.DataFrame(data), cells=cells)
        assert fingerprint(points) == fingerprint(as_points(np.transpose([*data.values()])))
        return points.features

    steps, x = np.arange(N), X[:, 0]
    assert features("stand_in", PassengerId=steps + 1, x=x) == ["x"]
    assert features("encode", step=steps, x=x) == ["x"]
    assert features("stand_in", step=steps, x=x) == ["step", "x"]
    assert features("stand_in", shop_id=steps % 9, grid=steps) == ["shop_id", "grid"]
    assert features("encode", id=steps) == ["id"]


def test_many_categories_take_a_bounded_width():
    table = pd.DataFrame({"town": [f"t{row % 700}" for row in range(9000)]})
    assert as_points(table, cells="encode").m == 64


def test_a_mixed_frame_is_not_converted_whole():
    table = pd.DataFrame(np.ones((4_000_000, 8), np.float32)).assign(flag=True)
    as_points(table[:9]).validate()
    tracemalloc.start()
    points = as_points(table, cells="stand_in")
    points.validate()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert points.dtype == np.float32
    assert peak < table.memory_usage().sum() / 2


def test_zarr_and_hdf5_stay_on_disk(tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        stores = [zarr.create_array(tmp_path / "z", data=X, chunks=(16, 2))]
        for store in (*stores, file.create_dataset("x", data=X)):
            points = as_points(store)
            assert points.table is store
            assert (values(points) == X).all()
            assert points.take(ROWS[:0]).shape == (0, 3)


@pytest.mark.parametrize("margin", [fr.hull_margin, fr.metric_margin])
def test_a_margin_is_measured_on_what_a_run_would_read(margin):
    y = pd.Series(X[:, 0] > 0.5, [f"r{row}" for row in range(N)])
    table = pd.DataFrame(X, y.index).assign(id=np.arange(N))
    with pytest.warns(UserWarning, match="row counter"):
        assert margin(table, y.sort_index()).gamma == pytest.approx(margin(X, y).gamma)
    with pytest.raises(ValueError, match="no label in row 0"):
        margin(X, np.ma.masked_array(y, np.arange(N) == 0))


@pytest.mark.filterwarnings("ignore:these columns")
@pytest.mark.parametrize("assume", [None, fr.HullMargin(0.5)])
def test_a_run_labels_a_frame_with_gaps_and_words(assume, tmp_path):
    points, y = fr.datasets.make_clusters(900, 2, 3, 1.0, seed=0)
    table = pd.DataFrame(points).assign(id=range(900), shop=["a", "b"] * 450)
    gaps = [5, 50, 500]
    table.loc[gaps, 0] = None
    result = fr.recover(table, y.take, assume, seed=0, journal=tmp_path / "j")
    assert np.mean(result.labels != y) <= (0 if assume else 0.01)
    if assume:
        assert (result.source[gaps] == fr.Source.ASKED).all()
        assert (result.predictor(table)[gaps] == -1).all()
    with fr.Recovery(table, None if assume else fr.HullMargin(0.5), journal=tmp_path / "j") as run:
        assert run.answers == result.answers
