"""`fastrecover margin`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np

import fastrecover as fr
from fastrecover.cli.labels import read_labels
from fastrecover.cli.options import common_options, file_options, how_to_read
from fastrecover.cli.report import report
from fastrecover.cli.tables.table import Table, open_reader
from fastrecover.geometry.margin import Margin
from fastrecover.points import UNLABELLED
from fastrecover.validation import listed


@click.command()
@click.option("--truth", metavar="COLUMN", required=True, help="The labels, or a file of them.")
@click.option("--metric", metavar="NAME", default="euclidean", show_default=True)
@click.option("--only", type=click.Choice(["hull", "metric"]), help="Measure one margin alone.")
@file_options
@common_options
def margin(file: Path, metric: str, only: str | None, as_json: bool, **options: Any) -> None:
    """Measure the margins of the labels in FILE.

    They are the largest values of --hull-margin and --metric-margin that hold for these rows.

    \b
    Examples:
      fastrecover margin points.csv --truth kind
      fastrecover margin points.npz --truth y --only metric --metric cosine --json
    """
    reading = how_to_read(options)
    with open_reader(file, reading) as reader:
        table = Table(reader, reading)
        truth = read_labels(table, "--truth")
        assert truth is not None
        points, features = table.points(stated=True)
        for row in np.flatnonzero(truth.codes == UNLABELLED)[:1]:
            raise ValueError(f"--truth has no label in row {row} (the first row of data is 0)")
        margins = {}
        if only != "hull":  # First, so that a wrong metric is refused at once.
            margins["metric"] = fr.metric_margin(points, truth.codes, metric)
        if only != "metric":
            margins["hull"] = fr.hull_margin(points, truth.codes)
        summary: dict[str, Any] = {"rows": table.n, "features": features, "metric": metric}
        lines = [f"{table.n:,} rows in {len(truth.classes):,} clusters."]
        titles = {"hull": "Convex hull margin", "metric": f"One-versus-all margin ({metric})"}
        for kind in sorted(margins):
            found = summary[f"{kind}_margin"] = _named(margins[kind], truth.classes)
            lines.append(f"{titles[kind]}: {found['gamma']:.6g}")
            if found["witness"]:
                lines[-1] += f", set by cluster {found['cluster']!r} and row {found['witness'][0]}"
        report(summary, "\n".join([*lines, f"Features: {listed(features)}."]), as_json)


def _named(found: Margin, classes: Sequence[Any]) -> dict[str, Any]:
    """A margin of codes, in terms of their labels."""
    label = dict[Any, Any](enumerate(classes))
    return {
        "gamma": float(found.gamma),
        "cluster": label[found.cluster],
        "witness": [int(row) for row in found.witness],
        "per_cluster": [
            {"label": label[code], "gamma": float(gamma)}
            for code, gamma in found.per_cluster.items()
        ],
    }
