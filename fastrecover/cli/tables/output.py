"""The table of labels that `recover` writes."""

import csv
import json
import re
from collections.abc import Hashable, Sequence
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
_COLUMNS = ("label", "source", "probability")
_SOURCES = np.array([source.name.lower() for source in sorted(Source)], object)
_DIGITS = 10**4  # Probabilities are rounded down, so that 1 means certain.
FORMULA = re.compile(r"[\t\r\n]|\s*[-+=@\uff0d\uff0b\uff1d\uff20]")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)


def write_labels(path: Path, suffix: str, table: Table, result: Result) -> None:
    name = table.id_name or "row"
    name = "id" if folded(name) in _COLUMNS else name
    with replacing(path) as draft:
        if suffix == ".npy":
            _write_array(draft, result)
        elif suffix == ".parquet":
            _write_parquet(draft, name, table, result)
        else:
            _write_text(draft, "," if suffix == ".csv" else "\t", name, table, result)


def _write_text(path: Path, separator: str, id_name: str, table: Table, result: Result) -> None:
    labels = np.array([*map(_inert, _texts(result.classes)), ""], object)
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file, delimiter=separator)
        writer.writerow([_inert(id_name), *_COLUMNS])
        for rows in pieces(table.n):
            ids, sources = map(_inert, table.ids(rows).tolist()), _SOURCES[result.source[rows]]
            chances = (np.floor(result.probability[rows] * _DIGITS, dtype=float) / _DIGITS).tolist()
            writer.writerows(zip(ids, labels[result.codes[rows]], sources, chances, strict=True))


def _write_parquet(path: Path, id_name: str, table: Table, result: Result) -> None:
    labels, name = _one_type(result.classes), id_name.replace('"', '""')
    columns = f"id AS \"{name}\", CASE WHEN source != 'unresolved' THEN label END AS label"
    with connect() as database:
        limit_memory(database, len(_COLUMNS))
        for rows in pieces(table.n, labels.itemsize):
            piece = {"id": table.ids(rows), "label": labels[result.codes[rows]]}
            piece = {k: v.astype(object) if v.dtype.kind == "U" else v for k, v in piece.items()}
            piece["source"] = _SOURCES[result.source[rows]]
            piece["probability"] = result.probability[rows]
            database.register("piece", piece)
            into = "INSERT INTO out" if rows.start else "CREATE TABLE out AS"
            database.execute(f"{into} SELECT {columns}, source, probability FROM piece")
        database.table("out").write_parquet(str(path), use_tmp_file=False)


def _write_array(path: Path, result: Result) -> None:
    labels, n = _one_type(result.classes), len(result.codes)
    dtype = np.dtype([("label", labels.dtype), ("source", np.uint8)])
    parts = ([labels[result.codes[at]], result.source[at]] for at in pieces(n, dtype.itemsize))
    write_npy(path, n, dtype, (np.rec.fromarrays(part, dtype) for part in parts))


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
    risky = isinstance(cell, str) and FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if risky else cell
