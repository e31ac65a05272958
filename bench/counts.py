"""Gate on counts of work, which do not depend on the machine's speed.

python -m bench.counts            # exit with 1 if a count is over a tenth above counts.json
python -m bench.counts --update   # record today's counts
"""

import json
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import fastrecover as fr
from bench.suites.workloads import cloud, exact, half_inside, recover
from bench.timing import print_table
from fastrecover import parallel
from fastrecover_kernels.convex import level
from fastrecover_kernels.metric import distance, grid, tree_search

RECORD = Path(__file__).with_name("counts.json")
SLACK = 1.1  # Processors round differently, which can change a tie and so a count.

# The work that a kernel has done on items start to stop, read from its arguments afterwards.
_METERS: list[tuple[Any, str, Callable[..., Any]]] = [
    (
        level.bound_levels,
        "pivots",
        lambda a, b, *args: args[-1].pivots[a * level.BATCH : b * level.BATCH].sum(),
    ),
    (tree_search.search, "distances", lambda a, b, *args: args[-1].work[a:b].sum()),
    (distance.fill_distances, "distances", lambda a, b, *args: args[-1][a:b].size),
    (grid.try_grid, "distances", lambda a, b, *args: b - a),
]


@contextmanager
def _metered() -> Iterator[Counter[str]]:
    counts: Counter[str] = Counter()

    def counting(block: Any, name: str, meter: Callable[..., Any]) -> Callable[..., None]:
        def call(*args: Any) -> None:
            block(*args)
            counts[name] += int(meter(*args))

        return call

    with ExitStack() as stack, parallel.limit(1):
        for kernel, name, meter in _METERS:
            stack.enter_context(patch.object(kernel, "block", counting(kernel.block, name, meter)))
        yield counts


def _recovery(data: tuple[Any, Any], assume: Any, checks: int | None = 0) -> dict[str, int]:
    with _metered() as counts:
        runs = [exact(recover(*data, assume, checks=checks, seed=s), data[1]) for s in range(5)]
    questions, passes = sum(r.n_queries for r in runs), sum(r.points.passes for r in runs)
    return {"questions": questions, "passes": passes, **counts}


def _call(function: Callable[..., Any], *args: Any) -> dict[str, int]:
    with _metered() as counts:
        function(*args)
    return dict(counts)


def measure() -> dict[str, int]:
    clusters, V = fr.datasets.make_clusters(300_000, 6, 5, 0.3, seed=0), cloud(300, 12)
    rings, few = fr.datasets.make_rings(300_000, 3, 0.05, seed=0), slice(30_000)
    cases = {
        "hull recovery": _recovery(clusters, fr.HullMargin(0.3)),
        "metric recovery": _recovery(rings, fr.MetricMargin(0.05)),
        "checked recovery": _recovery(rings, fr.MetricMargin(0.05), None),
        "nothing assumed": _recovery(rings, None),
        "contains": _call(fr.Hull(V).contains, half_inside(V, 20_000)),
        "hull_margin": _call(fr.hull_margin, *clusters),
        "metric_margin": _call(fr.metric_margin, clusters[0][few], clusters[1][few]),
    }
    return {f"{case}: {name}": n for case, counts in cases.items() for name, n in counts.items()}


def main() -> None:
    counts = measure()
    if "--update" in sys.argv[1:]:
        RECORD.write_text(json.dumps(counts, indent=2) + "\n")
    record = json.loads(RECORD.read_text())
    print_table(["Count", "Now", "Recorded"], ((k, n, record.get(k, 0)) for k, n in counts.items()))
    if worse := [key for key, n in counts.items() if n > SLACK * record.get(key, 0)]:
        sys.exit(f"More work than recorded: {', '.join(worse)}")


if __name__ == "__main__":
    main()
