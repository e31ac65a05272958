"""The audit against its definition, and its promise at the worst case."""

import math

import numpy as np
import pytest
from scipy import stats

from bench import promise
from fastrecover.points import as_points
from fastrecover.strategies.answers import Answers, Labelling
from fastrecover.strategies.audit import Audit, Stakes, allowed_errors

CLASSES = ("a", "b", "c")
THRESHOLD = -math.log(0.96 * 0.05)  # The first attempt has 96% of the risk.


class Bench:
    """An audit of n rows that are all labelled "a". In truth the first `wrong` are "b"."""

    def __init__(self, n, wrong, stakes, seed=0):
        self.points, self.stakes, self.seed = as_points(np.zeros((n, 1))), stakes, seed
        self.truth = np.where(np.arange(n) < wrong, "b", "a").astype(object)
        self.audit, self.answers = Audit(), Answers()
        self.relabel(np.zeros(n))

    def relabel(self, codes):
        self.labels = np.array(CLASSES)[codes.astype(int)]
        labelling = Labelling(codes.astype(np.int32), CLASSES)
        return self.audit.relabel(labelling, self.stakes, self.points, self.answers, self.seed)

    def draw(self, count=10**9, until=math.inf):
        return self.audit.draw(count, until, self.stakes, self.points, self.answers, self.seed)

    def answer(self, rows):
        for row in rows:
            self.answers.add(row, self.truth[row])

    def tally(self, confidence=0.95):
        return self.audit.tally(self.points, self.answers, confidence)

    def left(self):
        """The rows that are wrong or unresolved."""
        mended = [row for row in self.answers.code_of if self.truth[row] is not None]
        return int(np.delete(self.labels != self.truth, mended).sum())

    def wealth(self):
        """From the definition, with the truth in hand."""
        shown = [e for e in self.audit.entries if e.label != self.truth[e.row]]
        factors = [math.exp(entry.exposure) * (1 - entry.stake) for entry in shown]
        return math.prod(factors) * math.exp(self.audit.exposure * self.left())


def uneven(n):
    return Stakes(0.8, np.arange(0, n, 2), np.linspace(0.1, 0.8, n // 2))


@pytest.mark.parametrize(("n", "share", "count"), [(100, 0.29, 29), (99, 0.01, 0), (7, 1.0, 7)])
def test_the_errors_allowed(n, share, count):
    assert allowed_errors(n, share) == count


def test_each_row_is_drawn_at_the_rate_of_its_stake():
    stakes, counts, runs = uneven(10), np.zeros(10), 1500
    for seed in range(runs):
        bench = Bench(10, 0, stakes, seed)
        counts[bench.draw(1, 0.2) + bench.draw(until=0.2)] += 1
    chances = 1 - np.exp(-0.2 / stakes.of(np.arange(10)))
    assert np.abs(counts / runs - chances).max() < 3.5 * 0.5 / math.sqrt(runs)


@pytest.mark.parametrize("late", [False, True])
def test_the_wealth_has_mean_one(late):
    """Under stakes that react to the answers. With `late`, the wrong labels have to catch up."""
    wealths = []
    for seed in range(1000):
        bench = Bench(40, 0 if late else 6, uneven(40), seed)
        bench.answer(bench.draw(6))
        if late:
            bench.answer(bench.relabel(np.arange(40) < 6))
        bench.answer([row for row in [5] if row not in bench.answers])
        bench.stakes = Stakes(0.3 if bench.tally().drawn_errors else 0.9)
        bench.answer(bench.draw(4))
        wealths.append(bench.wealth())
        unseen = bench.left() * bench.audit.exposure
        assert THRESHOLD - bench.tally().needed + unseen == pytest.approx(math.log(wealths[-1]))
    assert abs(np.mean(wealths) - 1) < 3 * stats.sem(wealths) < 0.12


def test_catching_up_and_the_next_draw_toss_different_coins():
    waits = []
    for seed in range(400):
        bench = Bench(4, 0, Stakes(0.5), seed)
        bench.audit.exposure = 0.5
        if not bench.relabel(np.arange(4) < 1):
            bench.draw(1)
            waits.append(bench.audit.exposure - 0.5)
    assert abs(np.mean(waits) - 0.5 / 4) < 3 * stats.sem(waits)


@pytest.mark.parametrize(("n", "allowed"), [(10**5, 1000), (2000, 20), (300, 3)])
def test_a_clean_audit_draws_about_what_the_hypergeometric_test_needs(n, allowed):
    least = next(s for s in range(n) if stats.hypergeom.pmf(0, n, allowed + 1, s) <= 0.05)
    counts = []
    for seed in range(20):
        bench = Bench(n, 0, Stakes(0.96), seed)
        until = bench.tally().passing_exposure(allowed)
        bench.answer(bench.draw(until=0.99 * until))
        assert not bench.tally().passes(allowed)
        bench.answer(bench.draw(until=until))
        assert bench.tally().bound == allowed
        counts.append(len(bench.answers))
    assert least < np.mean(counts) < 1.1 * least


@pytest.mark.parametrize("seed", range(5))
def test_the_bound_is_the_most_errors_that_the_wealth_has_never_ruled_out(seed):
    bench, least = Bench(400, 40, uneven(400), seed), 400
    bench.truth[40:48] = None
    bench.truth = np.random.default_rng(seed).permutation(bench.truth)
    for _ in range(150):
        bench.answer(bench.draw(1))
        # Were `count` labels wrong at the start, these would be left undrawn.
        found, exposure = bench.tally().drawn_errors, bench.audit.exposure
        shown = math.log(bench.wealth()) - exposure * bench.left()
        counts = np.arange(found, 401)
        least = min(least, counts[shown + (counts - found) * exposure < THRESHOLD].max())
        mended = sum(bench.truth[row] == "b" for row in bench.answers.code_of)
        assert bench.tally().bound == min(least - mended, 400 - len(bench.answers.labelled()[0]))


def test_an_answer_that_is_owed_counts_as_its_worst():
    for seed in range(10):
        bounds = []
        for answer in "owed", "a", "b", None:
            bench = Bench(1000, 0, Stakes(0.9), seed)
            rows = bench.draw(100)
            bench.truth[rows[:3]] = answer
            bench.answer(rows[3:] if answer == "owed" else rows)
            bounds.append(bench.tally().bound)
        assert bounds[0] == bounds[3] > bounds[2] > bounds[1]


def test_new_labels_do_not_inherit_the_bound_of_the_old():
    bench = Bench(1000, 0, Stakes(0.9))
    bench.answer(bench.draw(300))
    assert bench.tally().bound < 12
    rows = bench.relabel(np.arange(1000) < 200)
    assert bench.tally().bound >= bench.left()
    bench.answer(rows)
    assert bench.tally().bound >= bench.left() > 50


def test_new_labels_for_rows_that_are_drawn_but_unanswered_count_too():
    bench = Bench(1000, 0, Stakes(0.9))
    bench.answer(bench.draw(300))
    bench.relabel(np.isin(np.arange(1000), bench.draw(50)))
    assert bench.tally().bound >= bench.left() == 50


def test_the_attempts_share_the_risk_and_no_evidence():
    bench, risk = Bench(1000, 100, Stakes(0.5)), 0
    for _ in range(30):
        assert bench.tally().bound == 1000 - len(bench.answers)
        risk += math.exp(-bench.tally().needed)
        bench.answer(bench.draw(20))
        afresh = bench.audit.needed_afresh(0.95)
        bench.audit.start_again()
        assert bench.tally().needed == afresh
    assert risk == pytest.approx(0.05)


def test_the_bound_holds_at_every_moment_against_a_learner_that_knows_the_truth():
    """It hides each error that is found by making a new one, and watches the bound throughout."""
    failures, runs = 0, 150
    for seed in range(runs):
        bench, codes, failed = Bench(200, 10, Stakes(0.6), seed), np.zeros(200), False
        for step in range(12):
            bench.answer(bench.draw(8))
            if bench.left() < 10:
                codes[199 - step] = 2
                bench.answer(bench.relabel(codes))
            failed |= bench.tally(0.7).bound < bench.left()
        failures += failed
    assert 0 < failures <= stats.binom.ppf(0.995, runs, 0.3)


@pytest.mark.parametrize("errors", promise.ERRORS)
def test_whole_runs_keep_the_promise_at_the_worst_case(errors):
    cases = [(history, seed) for history in promise.HISTORIES for seed in range(4)]
    failures = sum(promise.broken(errors, *case, 500, 0.04, 0.8) for case in cases)
    assert failures <= stats.binom.ppf(0.995, len(cases), 0.2)
