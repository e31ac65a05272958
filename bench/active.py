"""Questions with nothing assumed, beside scikit-activeml's uncertainty sampling and the same audit.

python -m bench.active [--data DIR] [--seeds N]
"""

import argparse
import statistics
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from skactiveml.classifier import SklearnClassifier
from skactiveml.pool import UncertaintySampling
from sklearn.datasets import load_digits
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastrecover as fr
from bench.questions import PUBLIC, load
from bench.timing import print_table
from fastrecover.points import ArrayPoints
from fastrecover.strategies.answers import Answers
from fastrecover.strategies.guess_and_audit.audit import Audit, allowed_errors, stakes

MODELS: dict[str, Callable[[int], Any]] = {
    "extra trees": lambda seed: ExtraTreesClassifier(50, random_state=seed),
    "logistic": lambda _: make_pipeline(StandardScaler(), LogisticRegression(C=10, max_iter=300)),
}
_STREAK = 40  # Answers in a row that were as guessed, after which it audits.


def uncertainty_sampling(
    X: Any, y: Any, model: Any, seed: int, max_error: float = 0.01, confidence: float = 0.95
) -> tuple[int, int]:
    """The questions asked until an audit passes, and the wrong labels then.

    Unlike `recover`, it is told the classes, and it starts from ten random rows for each.
    """
    classes, y = np.unique(y, return_inverse=True)
    n, rng, risk = len(y), np.random.default_rng(seed), 1 - confidence
    allowed, answers, known = allowed_errors(n, max_error), Answers(), np.full(n, -1)
    shared = {"missing_label": -1, "random_state": seed}
    classifier = SklearnClassifier(model, classes=np.arange(len(classes)), **shared)
    sampler = UncertaintySampling("margin_sampling", **shared)

    def ask(row: int) -> None:
        known[row] = y[row]
        answers.add(row, y[row])

    for row in rng.choice(n, min(n, 10 * len(classes)), replace=False).tolist():
        ask(row)
    streak = 0
    while True:
        guess = classifier.fit(X, known).predict(X)
        if streak < _STREAK and len(answers) < n - allowed:
            size = min(2 + len(answers) // 16, n - len(answers))
            for row in sampler.query(X, known, classifier, fit_clf=False, batch_size=size).tolist():
                streak = (streak + 1) * (guess[row] == y[row])
                ask(row)
            continue
        codes = np.full(len(classes), -2)
        codes[answers.classes] = np.arange(len(answers.classes))
        effort = len(answers) * max_error
        risks = stakes(risk, risk == 1 - confidence, len(answers) < 200 + 8 * len(classes), effort)
        audit = Audit(answers, ArrayPoints(X), codes[guess], allowed, risks, rng)
        while not audit.done:
            ask(row := audit.wanted(1, ())[0])
            audit.hear(row, answers.code_of[row])
        if audit.passed:
            return len(answers), int(np.count_nonzero((guess != y) & (known < 0)))
        risk, streak = risk - sum(risks), 0


def _ours(X: Any, y: Any, seed: int) -> tuple[int, int]:
    result = fr.recover(X, lambda rows: y[rows], seed=seed)
    return result.n_queries, int(np.count_nonzero(result.labels != y))


def compare(data: Path | None, seeds: int = 5) -> Iterator[list[str]]:
    """For each set: the median questions, and the most wrong labels in any run."""
    names = [name for name, counts in PUBLIC.items() if data and counts[2]]
    sets = {name: load(Path(data or "", "public", f"{name}.npz")) for name in names}
    for name, (X, y) in {**sets, "digits": load_digits(return_X_y=True)}.items():
        columns = [[_ours(X, y, seed) for seed in range(seeds)]]
        with warnings.catch_warnings(action="ignore"):
            for model in MODELS.values():
                columns.append([uncertainty_sampling(X, y, model(s), s) for s in range(seeds)])
        cells = [
            (statistics.median(q for q, _ in runs), max(w for _, w in runs)) for runs in columns
        ]
        yield [name, f"{len(y):,}", *(f"{asked:,.0f} ({wrong})" for asked, wrong in cells)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="holds public/; without it only digits is run")
    parser.add_argument("--seeds", type=int, default=5)
    args = parser.parse_args()
    print_table(["Set", "n", "fastrecover", *MODELS], compare(args.data, args.seeds))


if __name__ == "__main__":
    main()
