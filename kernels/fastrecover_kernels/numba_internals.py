"""Everything that fastrecover uses of numba outside its public API.

No other module names a private part of numba. Each is looked up on use or behind a guard, so a
release that renames one cannot break the import. Except for `array_data`, losing one costs only
speed or a convenience.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache
from time import perf_counter
from types import SimpleNamespace
from typing import Any

from numba import njit


@cache
def hints(*, callable_from_python: bool) -> dict[str, Any]:
    """The undocumented options that this numba knows, of those that make a kernel cheaper."""
    wanted = {"no_cfunc_wrapper": True}  # Each wrapper left out saves compile time.
    if not callable_from_python:  # `_nrt` is reference counting, on every array that is passed.
        wanted |= {"no_cpython_wrapper": True, "forceinline": True, "_nrt": False}
    known = getattr(getattr(njit(lambda: None), "targetdescr", None), "options", None)
    options = {name: value for name, value in wanted.items() if hasattr(known, name)}
    return options if callable_from_python or not options else options | _source_only()


def _source_only() -> dict[str, Any]:
    """The option to stop at LLVM's IR, which is all that an inlined function's caller takes.

    numba would make machine code for it, and again for each function that it is nested in.
    """
    try:
        from numba.core.codegen import JITCodeLibrary
        from numba.core.compiler import Compiler
    except ImportError:
        return {}
    overridden = "codegen", "_optimize_final_module", "_finalize_final_module", "_finalized"
    if not all(hasattr(JITCodeLibrary, name) for name in overridden):
        return {}

    class Library(JITCodeLibrary):
        codegen = SimpleNamespace(set_env=lambda name, env: None)  # There is no code to tell.

        def _optimize_final_module(self) -> None:
            """The caller optimises it."""

        def _finalize_final_module(self) -> None:
            self._finalized = True

    class Pipeline(Compiler):
        def define_pipelines(self) -> Any:
            with suppress(AttributeError, TypeError):  # Then numba makes a library as usual.
                self.state.library = Library(self.state.targetctx.codegen(), "inline")
            return super().define_pipelines()

    return {"pipeline_class": Pipeline}


def ignore_failed_cache_writes(dispatcher: Any) -> None:
    """On a full disk, run the code that was just compiled. numba would raise from the call."""

    def save_if_possible(*args: Any) -> None:
        with suppress(OSError):
            save(*args)

    with suppress(AttributeError):
        save = dispatcher._cache.save_overload
        dispatcher._cache.save_overload = save_if_possible


def interruption(error: BaseException) -> BaseException:
    """What a signal handler raised inside a compiled call that ended in `error`, or else `error`.

    numba runs Python code to pass values in and out, and a handler that was waiting raises there.
    For a returned array, its exception is wrapped in `SystemError`s. For a function passed as an
    argument it is lost, and leaves a `TypeError` from the look-up of that function's address.
    """
    while isinstance(error, SystemError) and error.__cause__:
        error = error.__cause__
    return KeyboardInterrupt() if "_address() missing" in str(error) else error


def array_data(context: Any, builder: Any, kind: Any, array: Any) -> Any:
    """Inside an intrinsic, the LLVM pointer to the first element of an array of type `kind`."""
    return context.make_array(kind)(context, builder, array).data


def _listen(
    kind: str, start: Callable[[Any], None], end: Callable[[Any], None]
) -> AbstractContextManager[Any]:
    try:
        from numba.core.event import Listener, install_listener
    except ImportError:
        return nullcontext()
    methods = {"on_start": staticmethod(start), "on_end": staticmethod(end)}
    return install_listener(kind, type("Callbacks", (Listener,), methods)())


def on_compile(callback: Callable[[], None]) -> AbstractContextManager[Any]:
    """In this context, call back before each of our kernels that is compiled, not loaded."""

    def start(event: Any) -> None:
        with suppress(AttributeError, KeyError):
            if event.data["dispatcher"].__module__.startswith("fastrecover"):
                callback()

    return _listen("numba:compile", start, lambda event: None)


@contextmanager
def compile_timer() -> Iterator[Callable[[], float]]:
    """Yields a function that gives the seconds spent compiling or loading, in this context."""
    starts: list[float] = []  # A stack: compiling a kernel compiles those that it calls.
    spans: list[float] = []

    def end(event: Any) -> None:
        if starts and (start := starts.pop()) and not starts:
            spans.append(perf_counter() - start)

    with _listen("numba:compiler_lock", lambda event: starts.append(perf_counter()), end):
        yield lambda: sum(spans)
