"""A progress bar on a terminal, and silence elsewhere."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from time import monotonic
from typing import Any

from fastrecover.run.base import Run
from fastrecover_kernels.numba_internals import on_compile

_INTERVAL = 0.5  # Seconds between forecasts, each of which takes some milliseconds.


def _shown(wanted: bool | None) -> bool:
    return sys.stderr is not None and (sys.stderr.isatty() if wanted is None else bool(wanted))


@cache
def _say_compiling() -> None:
    from tqdm import tqdm

    tqdm.write("fastrecover is compiling its kernels, once for this install.", sys.stderr)


def compile_notice(wanted: bool | None) -> AbstractContextManager[Any]:
    """In this context, say once why the first run after an install is slow."""
    return on_compile(_say_compiling) if _shown(wanted) else nullcontext()


@contextmanager
def progress_bar(run: Run[Any]) -> Iterator[Callable[[], None]]:
    """Yields a function that brings the bar up to date."""
    if not _shown(run.progress):
        yield lambda: None
        return
    from tqdm import tqdm

    layout, due = "{percentage:3.0f}% of rows |{bar}| {elapsed}{postfix}", 0.0
    with tqdm(total=run.n_rows, leave=False, miniters=0, bar_format=layout) as bar:

        def show() -> None:
            nonlocal due
            if monotonic() >= due:
                text = f"{run.n_queries:,} questions, about {run.forecast().questions:,} to go"
                bar.set_postfix_str(text, refresh=False)
                bar.update(run.resolved - bar.n)
                due = monotonic() + _INTERVAL

        yield show
