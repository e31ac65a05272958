"""Runs with nothing assumed, on other people's data: medians of five seeds, beside the peers."""

import statistics
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

import fastrecover as fr
from bench import library_members
from bench.active_peers import bargain, margin_sampling
from bench.questions import load
from bench.timing import Row, duration
from fastrecover.learning import stack
from fastrecover.learning.graph import Propagation
from fastrecover.learning.linear import Linear
from fastrecover.learning.members import ExtraTrees, KernelRidge

SEEDS, BATCH = 5, 32
REAL = dict.fromkeys(["sms", "agnews", "banking77"], "text")
REAL |= dict.fromkeys(["mnist", "letter", "pendigits", "shuttle", "pbmc"], "trees")
GRIDS = ["grid39_m4", "grid57_m4", "grid57_m8", "grid118_m3", "grid118_m6", "grid118_m12"]
# By set and max_error: the count recorded for PAC labels, which is no package, and our target.
PRIORS = {
    ("imagenet", 0.05): (18_890, 18_400),
    ("imagenet", 0.01): (33_170, 32_100),
    ("stance", 0.05): (1644, 1580),
    ("cifar10", 0.01): (3510, 3200),
    ("onto", 0.01): (1258, 850),
}
# The most questions allowed on each public set, and whether no label may be wrong.
PUBLIC = {
    **{"atom": 308, "chainlink": 329, "chameleon_t4_8k": 390, "chameleon_t7_10k": 398},
    **{"hepta": 179, "isolation": 377, "lsun": 245, "mk4": 362, "trajectories": 382},
    **{"unbalance": 399, "wine": 178, "wingnut": 331},
    **{"birch2": 1266, "engytime": 1904, "s1": 479, "statlog": 760},
}
_OVERLAPPING = {"birch2", "engytime", "s1", "statlog"}
_LEAST_SECONDS = 3
# Each member of the stack, scikit-learn's equivalent, and a set of the kind that it is there for.
_MEMBERS = [
    (Linear, library_members.Logistic, "grids/grid118_m3"),
    (KernelRidge, library_members.NystroemRidge, "real/letter"),
    (Propagation, library_members.Spreading, "public/chameleon_t4_8k"),
    (ExtraTrees, library_members.Trees, "public/statlog"),
]


class Runs(NamedTuple):
    questions: int
    seconds: float
    worst: float  # The largest share of wrong labels.

    def __str__(self) -> str:
        return f"{self.questions:,} ({100 * self.worst:.2g}%)"


def _runs(run: Callable[[int], tuple[int, Any]], y: Any, seeds: int = SEEDS) -> Runs:
    figures = []
    for seed in range(seeds):
        start = time.perf_counter()
        with warnings.catch_warnings(action="ignore"):
            questions, labels = run(seed)
        figures.append((questions, time.perf_counter() - start, np.mean(labels != y)))
    questions, seconds, wrong = zip(*figures, strict=True)
    return Runs(int(statistics.median(questions)), statistics.median(seconds), max(wrong))


def _ours(X: Any, y: Any, seeds: int = SEEDS, **options: Any) -> Runs:
    def run(seed: int) -> tuple[int, Any]:
        result = fr.recover(X, y.take, seed=seed, **{"batch_size": BATCH, **options})
        return result.n_queries, result.labels

    return _runs(run, y, seeds)


def _row(what: str, ours: Runs, peer: str, theirs: int, most: float) -> Row:
    ratio = f"{ours.questions / theirs:.2f}"
    return Row(what, str(ours), peer, ratio, f"≤ {int(most):,}", ours.questions <= most)


def real(data: Path | None) -> Iterator[Row]:
    ratios, times = [], []
    for name, kind in REAL.items() if data else ():
        X, y = load(Path(data or "", "real", f"{name}.npz"))
        X = X.astype(np.float32)
        for max_error in (0.01, 0.05):
            ours = _ours(X, y, max_error=max_error)
            peer = _runs(partial(margin_sampling, X, y, kind, max_error), y)
            ratios.append(ours.questions / peer.questions)
            most = 1.05 * peer.questions + 150
            yield _row(f"{name}, {max_error}", ours, str(peer), peer.questions, most)
            if max_error == 0.01:
                times.append((name, ours.seconds, peer.seconds, *_one_at_a_time(X, y)))
    if ratios:
        mean = statistics.geometric_mean(ratios)
        yield Row("geometric mean", "", "", f"{mean:.2f}", "≤ 0.75", mean <= 0.75)
    for name, ours, theirs, singly, wait in times:
        most = max(theirs, _LEAST_SECONDS)
        shown = f"{duration(ours)}; {duration(singly)}; {duration(wait)}"
        target = f"≤ {duration(most)}; {duration(1.5 * most)}; 1 s"
        met = ours <= most and singly <= 1.5 * most and wait <= 1
        yield Row(f"{name}, time", shown, duration(theirs), f"{ours / theirs:.2f}", target, met)


def _one_at_a_time(X: Any, y: Any) -> tuple[float, float]:
    """The seconds of a run at `batch_size=1`, and its longest wait after the first question."""
    calls = []

    def oracle(rows: Any) -> Any:
        calls.append(time.perf_counter())
        return y[rows]

    start = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        fr.recover(X, oracle, seed=0)
    return time.perf_counter() - start, float(np.diff(calls).max())


def grids(data: Path | None) -> Iterator[Row]:
    for name in GRIDS if data else ():
        X, y = load(Path(data or "", "grids", f"{name}.npz"))
        peer = _runs(partial(margin_sampling, X, y, "linear", 0.01), y)
        yield _row(name, _ours(X, y), str(peer), peer.questions, peer.questions)
    rng = np.random.default_rng(0)
    X, y = fr.datasets.make_clusters(10**6, 4, 3, 1, seed=0)
    y = np.where(rng.random(len(y)) < 0.008, (y + 1) % 3, y)
    ours = _ours(X, y)
    what = "errors scattered at 0.8%, n = 10⁶"
    yield Row(what, str(ours), "", "", "≤ 20,000", ours.questions <= 20_000)


def public(data: Path | None) -> Iterator[Row]:
    for name, most in PUBLIC.items() if data else ():
        ours = _ours(*load(Path(data or "", "public", f"{name}.npz")), batch_size=1)
        exact = name in _OVERLAPPING or not ours.worst
        yield Row(name, str(ours), "", "", f"≤ {most:,}", ours.questions <= most and exact)


def priors(data: Path | None) -> Iterator[Row]:
    for (name, max_error), (pac, most) in PRIORS.items() if data else ():
        with np.load(Path(data or "", "priors", f"{name}.npz")) as arrays:
            guess, score, y = arrays["guess"], arrays["score"], arrays["y"]
        ours = _ours(None, y, prior=fr.Prior(guess, score), max_error=max_error)
        peer = _runs(partial(bargain, guess, score, y, max_error), y)
        peers = f"BARGAIN, {peer}; PAC labels (recorded), {pac:,}"
        yield _row(f"{name}, {max_error}", ours, peers, min(pac, peer.questions), most)


def ablation(data: Path | None) -> Iterator[Row]:
    """Each member of the stack left out, on a set of the kind that it is there for. Three seeds."""
    for member, _, name in _MEMBERS if data else ():
        X, y = load(Path(data or "", f"{name}.npz"))
        whole = _ours(X, y, 3)
        with patch.object(member, "most_classes", 0):
            without = _ours(X, y, 3)
        what = f"{name}, without `{member.__name__}`"
        yield _row(what, whole, str(without), without.questions, without.questions)


def members(data: Path | None) -> Iterator[Row]:
    """Each member replaced by scikit-learn's. Ours must halve a run's questions or its time."""
    for member, library, name in _MEMBERS if data else ():
        X, y = load(Path(data or "", f"{name}.npz"))
        ours = _ours(X, y, 3)
        with patch.object(stack, member.__name__, library):
            theirs = _ours(X, y, 3)
        ratios = theirs.questions / ours.questions, theirs.seconds / ours.seconds
        shown = [f"{runs.questions:,}; {duration(runs.seconds)}" for runs in (ours, theirs)]
        gains = "; ".join(f"{ratio:.1f}x" for ratio in ratios)
        yield Row(f"{name}, `{member.__name__}`", *shown, gains, "2x", max(ratios) >= 2)
