"""A picture of a result: the clusters, and how the questions paid off."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastrecover.strategies.strategy import Source
from fastrecover.validation import as_count
from fastrecover_kernels.jit import Floats, Ints

_GREY, _INK = "#a0a0a0", "#202020"
_NAMED = 10  # The most clusters in the legend.
_VALUES = 2**23  # The most that are read to draw the rows that were not asked about.
_AXES_ROWS = 1000  # Enough to find the principal axes from.
_MARKS: dict[Source, dict[str, Any]] = {
    Source.UNRESOLVED: {"marker": "x", "s": 9, "linewidths": 0.6},
    Source.GUESSED: {"marker": "+", "s": 12, "linewidths": 0.5, "alpha": 0.5},
    Source.PROVED: {"marker": "o", "s": 4, "linewidths": 0, "alpha": 0.35},
    Source.ASKED: {"marker": "D", "s": 44, "linewidths": 1.4, "edgecolors": _INK},
}


def plot(
    result: Any, columns: Sequence[int] | None, max_points: int, axes: Sequence[Any] | None
) -> Any:
    """The figure of `Result.plot`."""
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("plot needs Matplotlib: pip install 'fastrecover[plot]'") from error
    points = result.points
    size = min(points.n, as_count(max_points, "max_points", 1), max(1, _VALUES // points.m))
    if columns is not None and (
        len(columns) != 2 or max(as_count(column, "columns") for column in columns) >= points.m
    ):
        raise ValueError(f"columns must be two numbers below {points.m}, not {columns!r}")
    rows, codes, sources = result.sample(size)
    plane, names = _flatten(points.take(rows).astype(np.float64), rows, columns)
    if axes is None:
        _, axes = pyplot.subplots(
            1, 2, figsize=(11, 4.6), width_ratios=(3, 2), layout="constrained"
        )
    clusters, progress = axes
    _draw_clusters(clusters, plane, codes, sources, result.classes)
    title = f"{points.n:,} rows from {result.n_queries:,} questions"
    title += f" ({len(rows):,} drawn)" if len(rows) < points.n else ""
    clusters.set(xlabel=names[0], ylabel=names[1], title=title)
    _draw_progress(progress, result)
    return clusters.figure


def _flatten(X: Floats, rows: Ints, columns: Sequence[int] | None) -> tuple[Floats, list[str]]:
    """Two coordinates for each row, and their names."""
    if columns is None and X.shape[1] == 1:
        return np.column_stack([X, rows]), ["column 0", "row"]
    if columns is not None or X.shape[1] == 2:
        chosen = [0, 1] if columns is None else list(columns)
        return X[:, chosen], [f"column {column}" for column in chosen]
    X = X - X.mean(axis=0)
    directions = np.zeros((2, X.shape[1]))
    some = X[:: 1 + len(X) // _AXES_ROWS]
    directions[: min(2, len(some))] = np.linalg.svd(some, full_matrices=False)[2][:2]
    return X @ directions.T, ["first principal axis", "second principal axis"]


def _draw_clusters(axes: Any, plane: Floats, codes: Ints, sources: Ints, classes: Any) -> None:
    from matplotlib import colormaps, colors

    # Grey is for unresolved rows, so the palette's own greys are left out.
    palette = np.delete(colormaps["tab20"](np.r_[0:20:2, 1:20:2]), [7, 17], axis=0)
    paints = np.vstack([np.resize(palette, (len(classes), 4)), colors.to_rgba(_GREY)])
    keys: list[Any] = []
    names: list[str] = []
    for source, mark in _MARKS.items():
        if (drawn := sources == source).any():
            name = source.name.lower()
            axes.scatter(*plane[drawn].T, c=paints[codes[drawn]], gid=name, **mark)
            ink = {Source.ASKED: "white", Source.UNRESOLVED: _GREY}.get(source, _INK)
            keys.insert(0, axes.scatter([], [], color=ink, **{**mark, "s": 30, "alpha": 1}))
            names.insert(0, name)
    named = list(map(str, classes)) if len(classes) <= _NAMED else []
    for code in np.argsort(named):
        keys.append(axes.scatter([], [], color=paints[code], marker="s"))
        names.append(named[code][:24])
    legend = axes.legend(keys, names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)


def _draw_progress(axes: Any, result: Any) -> None:
    from matplotlib.ticker import MaxNLocator, PercentFormatter

    n = result.points.n
    history = {**result.history, result.n_queries: n - result.n_unresolved}
    questions, resolved = np.array(sorted(history.items())).T
    axes.step(questions, resolved / n, where="post", color=_INK)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.set(xlabel="questions asked", ylabel="rows resolved", ylim=(-0.02, 1.02))
    axes.grid(alpha=0.3)
