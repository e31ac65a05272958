import logging
import os
import signal

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster

import fastrecover as fr
from fastrecover.points import as_points


@pytest.fixture(scope="module")
def data():
    return fr.datasets.make_clusters(120_000, 3, 4, 0.3, seed=0)


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 2, "host": "127.0.0.1"}
    with (
        LocalCluster(dashboard_address=None, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.parametrize(
    "assume", [fr.HullMargin(0.3), fr.MetricMargin(0.02), None], ids=["hull", "metric", "nothing"]
)
def test_a_cluster_gives_the_in_memory_result(client, assume):
    X, y = fr.datasets.make_clusters(60_000, 2, 3, 0.3, seed=0, condition=1)
    expected = fr.recover(X, lambda rows: y[rows], assume, seed=0)
    with dask.config.set(scheduler=client):
        result = fr.recover(da.from_array(X, (17_000, 1)), lambda rows: y[rows], assume, seed=0)
        assert isinstance(result.codes, da.Array)
        np.testing.assert_array_equal(result.labels, y)
        np.testing.assert_array_equal(result.queried, expected.queried)


def test_codes_that_are_set_and_then_used_twice_give_the_scheduler_one_graph(client, data, caplog):
    log = logging.getLogger("distributed.scheduler")
    log.addHandler(caplog.handler)
    with dask.config.set(scheduler=client):
        points, rows = as_points(da.from_array(data[0], (40_000, 3))), np.array([5, 90_000])
        codes = points.put(None, rows, np.array([1, 2], np.int32))
        held = codes.persist()  # Dask fuses the tasks for this use, and not for the next.
        assert points.get(codes, rows).tolist() == held[rows].compute().tolist() == [1, 2]
    log.removeHandler(caplog.handler)
    assert "run_spec" not in caplog.text


def test_a_worker_killed_mid_run_costs_no_question(client, data, tmp_path):
    X, y = data
    X, y = np.vstack([X, [10 * np.abs(X).max(axis=0)]]), np.append(y, 4)
    da.from_array(X, (10_000, 3)).to_zarr(tmp_path / "X.zarr")
    asked = []

    def oracle(rows):
        # Only a sweep finds the last row, so by then the workers hold codes that can be lost.
        if len(y) - 1 in rows:
            holder = max(client.has_what().items(), key=lambda item: len(item[1]))
            assert holder[1]
            os.kill(client.run(os.getpid)[holder[0]], signal.SIGKILL)
        asked.extend(rows)
        return y[rows]

    with dask.config.set(scheduler=client):
        result = fr.recover(da.from_zarr(tmp_path / "X.zarr"), oracle, fr.HullMargin(0.3), seed=0)
        np.testing.assert_array_equal(result.labels, y)
    assert len(set(asked)) == len(asked) == result.n_queries


def test_workers_start_no_threads_of_their_own(client, data):
    def started():
        from fastrecover import parallel

        return parallel._layer()

    X, _ = data
    hull = fr.Hull(X[:200])
    inside = hull.contains(da.from_array(X, (50_000, 3)))
    np.testing.assert_array_equal(inside.compute(scheduler=client), hull.contains(X))
    assert set(client.run(started).values()) == {None}


@pytest.mark.parametrize("scheduler", ["synchronous", "threads"])
def test_local_schedulers_with_unknown_and_empty_chunks(data, scheduler):
    X, y = data
    kept = (np.arange(len(y)) < 30_000) | (np.arange(len(y)) > 70_000)
    lazy, y = da.from_array(X, (30_000, 3))[da.from_array(kept, 30_000)], y[kept]
    with dask.config.set(scheduler=scheduler):
        result = fr.recover(lazy, lambda rows: y[rows], fr.HullMargin(0.3), checks=0, seed=0)
        np.testing.assert_array_equal(result.labels, y)


def test_a_bad_value_is_named_by_its_row_in_the_whole_array(data):
    X, y = data[0].copy(), data[1]
    X[100_001, 2] = np.nan
    with pytest.raises(ValueError, match="NaN in row 100001, column 2"):
        fr.recover(da.from_array(X, (30_000, 3)), lambda rows: y[rows], fr.HullMargin(0.3))
