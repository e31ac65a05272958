"""Print our figures beside the peers' from the same run, with each target.

python -m bench.compare --data DIR [SECTION ...]
"""

import argparse
from pathlib import Path

from bench import questions, scale, separable, speed, unassumed
from bench.timing import print_table

SECTIONS = {
    "questions": questions.stated,
    "real": unassumed.real,
    "grids": unassumed.grids,
    "public": unassumed.public,
    "priors": unassumed.priors,
    "ablation": unassumed.ablation,
    "members": unassumed.members,
    "separable": separable.with_k,
    "separable-search": separable.without_k,
    "recovery": speed.recovery,
    "small-margins": speed.small_margins,
    "membership": speed.membership,
    "sampling": speed.sampling,
    "mvee": speed.ellipsoid,
    "margins": speed.margins,
    "startup": scale.startup,
    "avx2": scale.avx2,
    "threads": scale.threads,
    "out-of-core": scale.out_of_core,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("sections", nargs="*", help=f"by default all: {', '.join(SECTIONS)}")
    parser.add_argument(
        "--data",
        type=Path,
        help="other people's data; without it, those rows are left out",
    )
    args = parser.parse_args()
    if unknown := set(args.sections) - set(SECTIONS):
        parser.error(f"no such section: {', '.join(sorted(unknown))}")
    for name in args.sections or SECTIONS:
        print(f"### {name}\n")
        rows = ((*row[:-1], "yes" if row.met else "**no**") for row in SECTIONS[name](args.data))
        print_table(["Case", "Ours", "Peer", "Ratio", "Target", "Met"], rows)


if __name__ == "__main__":
    main()
