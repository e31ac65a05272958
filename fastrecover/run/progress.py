"""A progress bar on a terminal, and silence elsewhere."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from numba.core import event


class _Notice(event.Listener):
    """Says once why the first run after an install is slow."""

    _said = False

    def on_start(self, happening: Any) -> None:
        module = happening.data["dispatcher"].py_func.__module__ or ""
        if not _Notice._said and module.startswith("fastrecover"):
            from tqdm import tqdm

            _Notice._said = True
            tqdm.write("fastrecover is compiling its kernels, once for this install.", sys.stderr)

    def on_end(self, happening: Any) -> None:
        pass


def _shown(wanted: bool | None) -> bool:
    return sys.stderr is not None and (sys.stderr.isatty() if wanted is None else bool(wanted))


@contextmanager
def compile_notice(wanted: bool | None) -> Iterator[None]:
    with event.install_listener("numba:compile", _Notice()) if _shown(wanted) else nullcontext():
        yield


@contextmanager
def progress_bar(rows: int, wanted: bool | None) -> Iterator[Callable[[int, int], None]]:
    """Yields a function of the rows resolved and the questions asked."""
    if not _shown(wanted):
        yield lambda resolved, questions: None
        return
    from tqdm import tqdm

    layout = "{percentage:3.0f}% of rows |{bar}| {elapsed}{postfix}"
    with tqdm(total=rows, leave=False, miniters=0, bar_format=layout) as bar:

        def show(resolved: int, questions: int) -> None:
            bar.set_postfix_str(f"{questions} questions", refresh=False)
            bar.update(resolved - bar.n)

        yield show
