"""Timing calls, and printing rows of figures as a Markdown table."""

import math
import statistics
import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

LIMIT = 30  # Seconds, after which a run of `recover` is cut off.


class Row(NamedTuple):
    what: str
    ours: str
    peer: str
    ratio: str
    target: str
    met: bool


def timed(
    call: Callable[[], Any], check: Callable[[Any], Any] | None = None, runs: int = 5
) -> tuple[float, Any]:
    """The median seconds of some calls after a warm-up, and the last value. Slow calls run less.

    `check` sees every value, off the clock. By default each must equal the first. A call that
    raises `TimeoutError` takes infinitely long.
    """
    time.sleep(0.2)  # Another library's threads go on spinning for a while after its last call.
    began, first, seconds = time.perf_counter(), None, list[float]()
    while len(seconds) < 2 or (len(seconds) <= runs and time.perf_counter() - began < 6):
        start = time.perf_counter()
        try:
            value = call()
        except TimeoutError:
            return math.inf, None
        seconds.append(time.perf_counter() - start)
        if check:
            check(value)
        else:
            first = value if first is None else first
            np.testing.assert_array_equal(value, first)
    return statistics.median(seconds[1:]), value


def duration(seconds: float) -> str:
    if seconds == math.inf:
        return f"cut off after {LIMIT} s"
    if seconds < 1e-3:
        return f"{seconds * 1e6:.3g} µs"
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:,.{int(seconds < 100)}f} s"


def race(what: str, ours: float, peers: dict[str, float], target: float) -> Row:
    """Our time beside the fastest peer's."""
    name = min(peers, key=peers.__getitem__)
    ratio = peers[name] / ours
    shown = f"{ratio:.3g}" if ratio < 999 else f"{ratio:,.0f}"
    peer = f"{name}, {duration(peers[name])}"
    return Row(what, duration(ours), peer, f"{shown}x", f"{target:,g}x", ratio >= target)


def in_units(what: str, ours: float, unit: float, most: float, remark: str = "") -> Row:
    """Our time as a multiple of a unit of time."""
    peer, units = f"a unit, {duration(unit)}", f"{ours / unit:.3g} units"
    return Row(what, duration(ours) + remark, peer, units, f"≤ {most:g} units", ours <= most * unit)


def print_table(header: Iterable[str], rows: Iterable[Iterable[Any]]) -> None:
    header = list(header)
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|", flush=True)
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
