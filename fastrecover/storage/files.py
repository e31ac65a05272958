"""Files that a run writes: checked before the first question, and replaced whole or not at all."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastrecover.points import Codes

# It marks a file of codes as ours to replace, and comes after the array, where NumPy does not look.
_SIGNATURE = b"\nfastrecover codes\n"


def as_path(value: Any, name: str) -> Path:
    """An absolute path without links, which a later change of directory does not move."""
    if not isinstance(value, str | os.PathLike):
        raise TypeError(f"{name} must be a path, not {value!r}")
    return Path(os.path.realpath(os.path.expanduser(value)))


def check_writable(path: Path, name: str) -> None:
    if not path.parent.is_dir():
        raise ValueError(f"{name} cannot be written: there is no folder {path.parent}")
    if path.exists() and not path.is_file():
        raise ValueError(f"{name} must be a regular file, unlike {path}")
    for place in (path.parent, path):
        if place.exists() and not os.access(place, os.W_OK):
            raise ValueError(f"{name} cannot be written: {place} is read-only")


def same_file(one: Path, other: Path) -> bool:
    return one == other or (one.exists() and other.exists() and one.samefile(other))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write, which takes the place of `path` if the block ends well."""
    draft = path.with_name(f".fastrecover-{secrets.token_hex(6)}.tmp")
    try:
        draft.touch(exist_ok=False)
        with suppress(FileNotFoundError):
            draft.chmod(path.stat().st_mode)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_npy(path: Path, n: int, dtype: np.dtype[Any], pieces: Iterable[NDArray[Any]]) -> None:
    """Write a 1-D array of n items that comes in pieces."""
    header = {"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False, "shape": (n,)}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for piece in pieces:
            file.write(np.ascontiguousarray(piece, dtype).data)


def as_codes_path(out: Any, X: Any, journal: Any) -> Path:
    """The `out` of `recover`, which may replace earlier codes and nothing else."""
    path = as_path(out, "out")
    if Path(out).suffix.lower() != ".npy":
        raise ValueError(f"out must name a .npy file, not {out}")
    check_writable(path, "out")
    if journal is not None and same_file(path, as_path(journal, "journal")):
        raise ValueError(f"out and journal must be different files, but both are {path}")
    if isinstance(X, np.memmap) and X.filename and same_file(path, Path(X.filename)):
        raise ValueError(f"out must not be the file that X is read from, {path}")
    if path.exists() and path.stat().st_size and not _holds_codes(path):
        raise ValueError(
            f"out would overwrite {path}, which holds something other than codes that fastrecover "
            "signed: delete it, or choose another name"
        )
    return path


def _holds_codes(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - len(_SIGNATURE)))
        return file.read() == _SIGNATURE


def save_codes(path: Path, codes: Codes) -> None:
    pieces = [codes] if isinstance(codes, np.ndarray) else map(np.asarray, codes.blocks)
    with replacing(path) as draft:
        write_npy(draft, len(codes), np.dtype(np.int32), pieces)
        with draft.open("ab") as file:
            file.write(_SIGNATURE)
