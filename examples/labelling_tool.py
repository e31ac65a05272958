"""The back end of a labelling tool: python labelling_tool.py FOLDER."""

import sys
from pathlib import Path

import fastrecover as fr

X, truth = fr.datasets.make_clusters(20_000, 2, 3, gamma=0.5, seed=0)
NAMES = ["oak", "ash", "elm"]


def answer(rows):  # Stands in for the people.
    return [NAMES[label] for label in truth[rows]]


with fr.Recovery(X, fr.HullMargin(0.5), journal=Path(sys.argv[1], "tool.journal"), seed=0) as run:
    if not run.answers:
        first, second = run.ask(4), run.ask(4)  # A page each for two people.
        run.tell(second, answer(second))  # The second is back sooner.
        run.tell(first[:2], [None, "elk"])  # "Don't know", and a slip.
        run.tell(first[1:2], answer(first[1:2]))  # The slip is corrected.
        print("Still pending:", run.pending.tolist())
        print(run.result())  # A partial result, at any time.
    while not run.done:
        page = run.ask(4)
        run.tell(page, answer(page))
    result = run.result()

print(result)
print("Wrong:", sum(result.labels != answer(range(len(X)))))
