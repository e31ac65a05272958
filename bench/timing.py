"""Timing calls, and printing rows of figures as a Markdown table."""

import statistics
import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple


class Row(NamedTuple):
    what: str
    ours: str
    peer: str
    ratio: str
    target: str
    met: bool


def timed(call: Callable[[], Any], runs: int = 5) -> tuple[float, Any]:
    """The median seconds of some calls after a warm-up, and the last value. Slow calls run less."""
    time.sleep(0.2)  # Another library's threads go on spinning for a while after its last call.
    began, value, seconds = time.perf_counter(), call(), []
    while len(seconds) < runs and not (seconds and time.perf_counter() - began > 6):
        start = time.perf_counter()
        value = call()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), value


def duration(seconds: float) -> str:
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


def print_table(header: Iterable[str], rows: Iterable[Iterable[Any]]) -> None:
    header = list(header)
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|", flush=True)
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
