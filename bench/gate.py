"""Compare two commits with asv, and exit with 1 on a slowdown that a second run confirms.

python -m bench.gate                       # HEAD against its parent, on the short suite
python -m bench.gate main HEAD --bench .   # on every suite
"""

import argparse
import re
import subprocess
import sys

_ASV = [sys.executable, "-m", "asv"]
_WORSE = re.compile(r"^\|\s*[+!]\s*\|.*\|\s*([\w.]+)(\(.*\))?\s*\|$", re.MULTILINE)


def slower(base: str, head: str, patterns: list[str], factor: float) -> set[str]:
    """The benchmarks that are slower at `head` by the factor, or fail only there."""
    selection = [f"--bench={pattern}" for pattern in patterns]
    options = [f"--factor={factor}", "--no-interleave-rounds", "--no-stats", "--show-stderr"]
    command = [*_ASV, "continuous", *options, *selection, base, head]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    print(done.stdout, flush=True)
    worse = {name + case for name, case in _WORSE.findall(done.stdout)}
    if done.returncode and not worse:
        sys.exit(f"asv failed with exit code {done.returncode}")
    return worse


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("base", nargs="?", default="HEAD~1")
    parser.add_argument("head", nargs="?", default="HEAD")
    parser.add_argument("--bench", default=r"^gate\.", help="a regular expression of benchmarks")
    parser.add_argument("--factor", type=float, default=1.5)
    args = parser.parse_args()
    subprocess.run([*_ASV, "machine", "--yes"], check=True, stdout=subprocess.DEVNULL)
    worse = slower(args.base, args.head, [args.bench], args.factor)
    if worse:
        again = [f"^{re.escape(name)}$" for name in sorted(worse)]
        worse &= slower(args.base, args.head, again, args.factor)
    if worse:
        sys.exit(f"Slower by {args.factor} times, in two runs: {', '.join(sorted(worse))}")
    print("No confirmed slowdown.")


if __name__ == "__main__":
    main()
