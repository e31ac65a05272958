"""The table of labels that `recover` writes."""

import csv
import json
import re
from collections.abc import Hashable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastrecover.cli.tables.database import connect, limit_memory
from fastrecover.cli.tables.reader import folded
from fastrecover.cli.tables.table import Table
from fastrecover.points.columns import pieces
from fastrecover.results.result import Result
from fastrecover.storage.files import replacing, write_npy
from fastrecover.strategies.strategy import Source

SUFFIXES = (".csv", ".tsv", ".parquet", ".npy")
_SOURCES = np.array([source.name.lower() for source in sorted(Source)], object)
_DIGITS = 10**4  # Probabilities are rounded down, so that 1 means certain.
_FORMULA = re.compile(r"[\t\r\n]|\s*[-+=@\uff0d\uff0b\uff1d\uff20]")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)


def write_labels(path: Path, suffix: str, table: Table, result: Result) -> None:
    with replacing(path) as draft:
        if suffix == ".npy":
            _write_array(draft, result)
        elif suffix == ".parquet":
            _write_parquet(draft, table, result)
        else:
            _write_text(draft, "," if suffix == ".csv" else "\t", table, result)


def _write_text(path: Path, separator: str, table: Table, result: Result) -> None:
    labels = np.array([*map(_inert, _texts(result.classes)), ""], object)
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file, delimiter=separator)
        writer.writerow([_inert(_id_name(table)), "label", "source", "probability"])
        for start, stop in pieces(table.n):
            ids = table.ids(start, stop)
            cells = ids.tolist() if ids.dtype.kind in "iu" else map(_inert, ids.tolist())
            codes, source = result.codes[start:stop], result.source[start:stop]
            chances = np.floor(result.probability[start:stop] * _DIGITS, dtype=float) / _DIGITS
            rows = zip(cells, labels[codes], _SOURCES[source], chances.tolist(), strict=True)
            writer.writerows(rows)


def _write_parquet(path: Path, table: Table, result: Result) -> None:
    labels = _one_type(result.classes)
    name = _id_name(table).replace('"', '""')
    with closing(connect(table.scratch / "output")) as database:
        limit_memory(database, 3)
        for start, stop in pieces(table.n):
            codes, ids = result.codes[start:stop], table.ids(start, stop)
            piece = {
                "id": ids.astype(object) if ids.dtype.kind == "U" else ids,
                "label": (labels.astype(object) if labels.dtype.kind == "U" else labels)[codes],
                "source": _SOURCES[result.source[start:stop]],
                "probability": result.probability[start:stop],
            }
            database.register("piece", piece)
            into = "INSERT INTO labels" if start else "CREATE TABLE labels AS"
            database.execute(
                f'{into} SELECT id AS "{name}", '
                "CASE WHEN source != 'unresolved' THEN label END AS label, "
                "source, probability FROM piece"
            )
        database.table("labels").write_parquet(str(path), use_tmp_file=False)


def _write_array(path: Path, result: Result) -> None:
    labels, n = _one_type(result.classes), len(result.codes)
    dtype = np.dtype([("label", labels.dtype), ("source", np.uint8)])

    def records() -> Iterator[NDArray[Any]]:
        for start, stop in pieces(n, dtype.itemsize):
            piece = np.empty(stop - start, dtype)
            piece["label"] = labels[result.codes[start:stop]]
            piece["source"] = result.source[start:stop]
            yield piece

    write_npy(path, n, dtype, records())


def _id_name(table: Table) -> str:
    name = table.id_name or "row"
    return "id" if folded(name) in ("label", "source", "probability") else name


def _one_type(classes: Sequence[Any]) -> NDArray[Any]:
    """The labels in a plain array, followed by what stands for an unresolved row."""
    kinds = set(map(type, classes))
    if kinds == {bool}:
        return np.array([*classes, False])
    if kinds == {int} and all(abs(label) < 2**63 for label in classes):
        return np.array([*classes, -1])
    if float in kinds and kinds <= {int, float} and all(abs(label) < 2**53 for label in classes):
        return np.array([*classes, np.nan])
    return np.array([*_texts(classes), ""])


def _texts(classes: Sequence[Hashable]) -> list[str]:
    """The labels as text: as JSON, if 0 and "0" would otherwise become one."""
    texts = [str(label) for label in classes]
    if len({"", *texts}) > len(texts):
        return texts
    return [json.dumps(label, ensure_ascii=False, default=repr) for label in classes]


def _inert(cell: Any) -> Any:
    """A cell that a spreadsheet shows as text, where it would have run it."""
    risky = isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if risky else cell
