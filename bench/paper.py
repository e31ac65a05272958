"""The paper's claims, measured: prints a table for each, and plots it.

python -m bench.paper [--images DIR] [--data FILE.npz]... [--gamma G]
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

import fastrecover as fr
from fastrecover import datasets, theory

SEEDS = range(5)
TRIALS = range(20)


@dataclass(frozen=True)
class Table:
    """Columns against `x`. Those in `bounds` come from a formula, and the rest are measured."""

    name: str
    title: str
    x_label: str
    x: list[Any]
    y_label: str
    columns: dict[str, list[float]]
    bounds: tuple[str, ...] = ()
    scales: tuple[str, str] = ("log", "log")

    def __str__(self) -> str:
        rows = [[self.x_label, *self.columns], ["---:"] * (1 + len(self.columns))]
        rows += [list(map(show, row)) for row in zip(self.x, *self.columns.values(), strict=True)]
        lines = ["| " + " | ".join(row) + " |" for row in rows]
        return "\n".join([f"{self.title} ({self.y_label})", "", *lines, ""])

    def plot(self, folder: Path) -> None:
        figure = Figure(figsize=(5.6, 3.3), layout="constrained")
        axes = figure.subplots()
        axes.set(title=self.title, xlabel=self.x_label, ylabel=self.y_label)
        for (label, values), marker in zip(self.columns.items(), "osD^v<>", strict=False):
            style = "--" if label in self.bounds else f"-{marker}"
            axes.plot(self.x, values, style, label=label, markersize=5, markerfacecolor="none")
        if self.scales[0] == "log":
            axes.set_xscale("log")
            axes.xaxis.set_minor_formatter(NullFormatter())
        else:
            axes.set_xticks(self.x)
        axes.set_yscale(self.scales[1])
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False, fontsize="small")
        figure.savefig(folder / f"paper-{self.name}.png", dpi=90)


def show(value: Any) -> str:
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if 100 <= value < 1e7 else f"{value:.3g}"


def columns(rows: Iterable[dict[str, float]]) -> dict[str, list[float]]:
    table = list(rows)
    return {name: [row[name] for row in table] for name in table[0]}


def exactly(algorithm: Callable[..., Any], X: Any, y: Any, argument: Any, seed: int) -> Any:
    result = algorithm(X, lambda rows: y[rows], argument, checks=0, seed=seed)
    if not np.array_equal(result.labels, y):
        raise click.ClickException(f"{algorithm.__name__} gave a wrong label")
    return result


def questions(algorithm: Callable[..., Any], X: Any, y: Any, argument: Any) -> float:
    return float(np.median([exactly(algorithm, X, y, argument, seed).n_queries for seed in SEEDS]))


def coverage(gamma: float = 0.5) -> Table:
    """Lemma 1 says that the median passes 1/2 once the sample is large enough."""
    sizes, shares = [4, 8, 16, 32, 64, 128, 256, 512], {}
    for m in (2, 4, 8):
        clusters = [datasets.make_clusters(5000, m, 1, gamma, seed)[0] for seed in TRIALS]
        shares[f"m = {m}"] = [
            float(
                np.median(
                    [fr.hull_trick(C[-s:], gamma, seed=0).contains(C).mean() for C in clusters]
                )
            )
            for s in sizes
        ]
    shares["claimed"] = [0.5] * len(sizes)
    title, y_label = "Lemma 1: what the hull trick covers", "median share of the cluster"
    scales = "log", "linear"
    return Table("coverage", title, "sample size", sizes, y_label, shares, ("claimed",), scales)


def centroid_error(m: int = 6) -> Table:
    """On a simplex, whose centroid and covariance are known."""
    V, sizes = np.vstack([np.zeros(m), np.eye(m)]), [16, 64, 256, 1024, 4096]
    precision = (m + 1) * (m + 2) * (np.eye(m) + 1)

    def error(samples: int, seed: int) -> float:
        center = -fr.hull_trick(V, 1, seed, samples=samples).vertices[0]  # 2 * 0 - z
        offset = center - 1 / (m + 1)
        return float(np.sqrt(offset @ precision @ offset))

    table = columns(
        {
            "hit-and-run": float(np.sqrt(np.mean([error(size, seed) ** 2 for seed in TRIALS]))),
            "independent points": (m / size) ** 0.5,
            "the proof's bound": 2 * (m + 1) / size**0.5,
        }
        for size in sizes
    )
    title, y_label = "Lemma 4: error of the estimated centroid", "RMS isotropic distance"
    return Table("centroid", title, "samples", sizes, y_label, table, tuple(table)[1:])


def growth(m: int = 3, k: int = 4, gamma: float = 0.2) -> Table:
    """Cubes along the first axis, which satisfy all three assumptions."""
    sizes = [10**3, 10**4, 10**5, 10**6]

    def row(n: int) -> dict[str, float]:
        rng = np.random.default_rng(0)
        X, y = rng.random((n, m)), rng.integers(k, size=n)
        X[:, 0] += y * (1 + 1.05 * gamma * m**0.5)
        return {
            "cheatrec": questions(fr.cheatrec, X, y, gamma),
            "concept_rec, boxes": questions(fr.concept_rec, X, y, fr.Boxes()),
            "mrec": questions(fr.mrec, X, y, gamma),
        }

    title, table = "Theorems 1, 3 and 4: questions against log n", columns(map(row, sizes))
    return Table("growth", title, "n", sizes, "questions", table, (), ("log", "linear"))


def lower_bounds() -> Table:
    """No algorithm can stop before it meets the singleton, so count the questions until then."""

    def row(gamma: float) -> dict[str, float]:
        n = len(datasets.make_packing(2, gamma)[0])
        concepts = fr.FiniteClass(datasets.make_cosliced(n)[2])
        cases = {
            "packing, mrec": (partial(datasets.make_packing, 2, gamma), fr.mrec, gamma),
            "cosliced, concept_rec": (partial(datasets.make_cosliced, n), fr.concept_rec, concepts),
            "sphere, cheatrec": (partial(datasets.make_sphere, n, 2), fr.cheatrec, 0),
        }
        counts = {"n": float(n)}
        for number, (name, (make, algorithm, argument)) in enumerate(cases.items()):
            waits = []
            for seed in range(100 * number, 100 * (number + 1)):
                X, y = make(seed)[:2]
                waits.append(1 + y[exactly(algorithm, X, y, argument, seed).queried].argmax())
            counts[name] = float(np.mean(waits))
        return counts | {"(n + 1) / 2": (n + 1) / 2}

    table = columns(map(row, [0.2, 0.1, 0.05, 0.025]))
    title, y_label = "Theorems 3, 4 and 5: a hidden singleton", "mean questions to find it"
    return Table("hard", title, "rows", table.pop("n"), y_label, table, ("(n + 1) / 2",))


def rounds_and_closure(data: Iterable[tuple[Any, Any]], gamma: float) -> Table:
    def row(X: Any, y: Any) -> dict[str, float]:
        m, k = X.shape[1], len(np.unique(y))
        return {
            "m": m,
            "cheatrec": questions(fr.cheatrec, X, y, gamma),
            "recover": questions(fr.recover, X, y, fr.HullMargin(gamma)),
            "Theorem 1's sample": theory.cheatrec_sample_size(m, k, gamma),
            "k (m + 1)": k * (m + 1),
        }

    table = columns(row(X, y) for X, y in data)
    title, m = "The paper's rounds beside recover", table.pop("m")
    return Table("rounds", title, "m", m, "questions", table, tuple(table)[2:], ("linear", "log"))


def inequalities() -> Iterator[str]:
    """The claims that are one inequality, each on one instance."""
    yield "| Claim | Measured | Bound |\n|---|---:|---:|"
    X, y = datasets.make_four_points(0.1)
    angles = np.linspace(0, np.pi, 721)
    lines = [fr.Projection([np.cos(angle), np.sin(angle)]) for angle in angles]
    ratio = max(fr.set_distance(X[:2], X[2:], line) / fr.diameter(X, line) for line in lines)
    yield f"| Lemma 2: gap over width, in the best direction | {ratio:.3g} | at most 0.1 |"

    X, y = datasets.make_clusters(5000, 3, 2, 2, seed=0, condition=1)
    centers = np.array([X[y == label].mean(axis=0) for label in (0, 1)])
    alpha, margin = theory.center_proximity(X, y, centers), fr.metric_margin(X, y).gamma
    bound = theory.margin_from_center_proximity(alpha)
    yield f"| Theorem 2: margin at alpha = {alpha:.3g} | {margin:.3g} | at least {bound:.3g} |"

    X = np.random.default_rng(0).random((12, 2))
    subsets = np.arange(1, 2**12 - 1)[:, None] >> np.arange(12) & 1
    allowed = [C for C in subsets if fr.metric_margin(X, C).per_cluster[1] > 0.3]
    dimension, bound = theory.slicing_dimension(allowed), theory.packing_bound(0.3, 2)
    yield f"| Lemma 3: slicing dimension at margin 0.3 | {dimension} | at most {bound:.0f} |"

    X = datasets.make_clusters(2000, 2, 1, 0, seed=0, condition=1)[0]
    found = theory.packing_estimate(X, 0.3, seed=0)
    yield f"| Theorem 5: largest packing found for M(0.3) | {found} | at most {bound:.0f} |"


@click.command(help=__doc__.splitlines()[0])
@click.option(
    "--images",
    type=click.Path(file_okay=False, path_type=Path),
    default=Path(__file__).parents[1] / "docs" / "img",
    help="Where the plots go.",
)
@click.option(
    "--data",
    type=click.Path(exists=True, dir_okay=False),
    multiple=True,
    help="An .npz file with X and y, on which to compare cheatrec with recover. May be repeated.",
)
@click.option("--gamma", default=0.2, help="The hull margin to assume in that comparison.")
def main(images: Path, data: tuple[str, ...], gamma: float) -> None:
    images.mkdir(parents=True, exist_ok=True)
    given = ((file["X"], file["y"]) for file in map(np.load, data))
    made = (datasets.make_clusters(100_000, m, 5, gamma, seed=0) for m in (2, 4, 6, 8))
    comparison = partial(rounds_and_closure, given if data else made, gamma)
    for measure in (coverage, centroid_error, growth, lower_bounds, comparison):
        table = measure()
        click.echo(table)
        table.plot(images)
    click.echo("\n".join(inequalities()))


if __name__ == "__main__":
    main()
