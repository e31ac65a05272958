"""A progress bar on a terminal, and silence elsewhere."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from numba.core import event


class _CompileNotice(event.Listener):
    """Says once why the first run after an install is slow."""

    def __init__(self, write: Callable[..., None]) -> None:
        self._write, self._said = write, False

    def on_start(self, happening: Any) -> None:
        if not self._said and "fastrecover" in happening.data["dispatcher"].py_func.__module__:
            self._said = True
            self._write("fastrecover is compiling its kernels, once for this install.", sys.stderr)

    def on_end(self, happening: Any) -> None:
        pass


@contextmanager
def progress_bar(rows: int, wanted: bool | None) -> Iterator[Callable[[int, int], None]]:
    """Yields a function of the rows resolved and the questions asked."""
    if not (sys.stderr is not None and sys.stderr.isatty() if wanted is None else wanted):
        yield lambda resolved, questions: None
        return
    from tqdm import tqdm

    layout = "{percentage:3.0f}% of rows |{bar}| {elapsed}{postfix}"
    with (
        tqdm(total=rows, leave=False, miniters=0, bar_format=layout) as bar,
        event.install_listener("numba:compile", _CompileNotice(tqdm.write)),
    ):

        def show(resolved: int, questions: int) -> None:
            bar.set_postfix_str(f"{questions} questions", refresh=False)
            bar.update(resolved - bar.n)

        yield show
