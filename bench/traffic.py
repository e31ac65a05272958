"""What a run sends between a Dask client and its workers: python -m bench.traffic"""

import pickle
import time
from collections import Counter
from typing import Any
from unittest.mock import patch

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import fastrecover as fr
from bench.suites.workloads import recover
from bench.timing import duration, print_table
from fastrecover.points.distributed import DaskPoints

N, CHUNK, WORKERS = 10**7, 10**6, 2


def measure(X: Any, y: Any, assume: Any, checks: int | None) -> list[str]:
    tally: Counter[str] = Counter()
    scan, take = DaskPoints.scan, DaskPoints.take

    def counted_scan(points: DaskPoints, visit: Any, codes: Any = None) -> Any:
        start = time.perf_counter()
        codes, lists = scan(points, visit, codes)
        spent = int(1e9 * (time.perf_counter() - start))
        tally.update(out=len(pickle.dumps(visit)), back=len(pickle.dumps(lists)), ns=spent)
        return codes, lists

    def counted_take(points: DaskPoints, rows: Any) -> Any:
        values = take(points, rows)
        tally.update(takes=1, rows=len(rows), back=values.nbytes)
        return values

    with patch.multiple(DaskPoints, scan=counted_scan, take=counted_take):
        result = recover(X, y, assume, checks=checks)
    wrong = int(np.count_nonzero(result.labels != y))
    if wrong > (0 if assume else result.error_bound * N):
        raise AssertionError(f"{wrong:,} wrong labels break the run's promise")
    sizes = [f"{tally[way] / 1e6:.2g} MB" for way in ("out", "back")]
    reads = f"{tally['takes']} ({tally['rows']:,} rows)"
    cost = duration(tally["ns"] * WORKERS / N / 1e9)
    return [str(result.n_queries), str(wrong), str(result.points.passes), reads, *sizes, cost]


def main() -> None:
    X, y = fr.datasets.make_clusters(N, 8, 5, 0.5, seed=7)
    cases = {
        "`HullMargin(0.5)`, `checks=0`": (fr.HullMargin(0.5), 0),
        "`HullMargin(0.5)`": (fr.HullMargin(0.5), None),
        "nothing assumed": (None, None),
    }
    options: dict[str, Any] = {"host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(n_workers=WORKERS, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        blocks = client.scatter(np.split(X.astype(np.float32), N // CHUNK))
        lazy = da.concatenate([da.from_delayed(block, (CHUNK, 8), np.float32) for block in blocks])
        for case in cases.values():  # Each worker loads its kernels.
            measure(lazy, y, *case)
        header = ["Run", "Questions", "Wrong", "Scans", "Fetches", "To a worker", "Back"]
        header.append("Core time a row")
        print_table(header, ([name, *measure(lazy, y, *case)] for name, case in cases.items()))


if __name__ == "__main__":
    main()
