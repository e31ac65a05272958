"""The audit's boundaries against exact counting, and its indifference to how answers arrive."""

from collections import Counter, defaultdict
from fractions import Fraction

import numpy as np
import pytest

from fastrecover.points import ArrayPoints
from fastrecover.strategies.answers import Answers
from fastrecover.strategies.guess_and_audit.audit import (
    Audit,
    allowed_errors,
    draw_unanswered,
    passing_draws,
    spread,
)


def false_pass(population, wrong, allowed, ends):
    """The chance of passing with over `allowed` wrong rows left, by following every draw."""
    alive, total = {0: Fraction(1)}, 0
    for drawn in range(1, ends[-1] + 1):
        after = defaultdict(int)
        for found, chance in alive.items():
            hit = Fraction(wrong - found, population - drawn + 1)
            after[found + 1] += chance * hit
            after[found] += chance * (1 - hit)
        passing = {found for found in after if found < len(ends) and drawn >= ends[found]}
        total += sum(after[found] for found in passing if wrong - found > allowed)
        alive = {e: p for e, p in after.items() if e not in passing and e < len(ends)}
    return float(total)


@pytest.mark.parametrize(("population", "allowed"), [(12, 1), (60, 0), (60, 5), (400, 30)])
@pytest.mark.parametrize("risks", [[0.05], [0.02, 0.02, 0.01], spread(0.3, 2)])
def test_no_number_of_wrong_rows_passes_more_often_than_the_risk(population, allowed, risks):
    ends = passing_draws(population, allowed, risks)
    for wrong in range(allowed + 1, min(population, allowed + 16)):
        assert false_pass(population, wrong, allowed, ends) <= sum(risks) + 1e-12


def test_the_boundaries_waste_little_of_the_risk():
    risks = [0.03, 0.01, 0.01]
    ends = passing_draws(20_000, 2000, risks)
    assert 0.04 < false_pass(20_000, 2004, 2000, ends) <= 0.05


def test_a_clean_audit_of_many_rows_is_the_binomial_one():
    assert passing_draws(10**8, 10**6, [0.05]) == [299]


def test_a_long_audit_stays_finite_and_ordered():
    ends = passing_draws(10**6, 10**4, spread(1e-12, 100))
    assert len(ends) == 80
    assert ends == sorted(ends)
    assert 8000 < ends[-1] < 30_000


@pytest.mark.parametrize(("n", "share", "most"), [(100, 0.29, 29), (99, 0.01, 0), (7, 1.0, 7)])
def test_allowed_errors(n, share, most):
    assert allowed_errors(n, share) == most


def test_draws_are_uniform_over_the_unanswered_rows():
    rng, answered = np.random.default_rng(0), np.array([9, 0, 4, 3])
    draws = [draw_unanswered(10, answered, 3, rng).tolist() for _ in range(3000)]
    assert all(len(set(draw)) == 3 for draw in draws)
    firsts = Counter(draw[0] for draw in draws)
    assert sorted(firsts) == [1, 2, 5, 6, 7, 8]
    assert all(420 < count < 580 for count in firsts.values())


def start(seed, n=500, allowed=25):
    answers = Answers()
    answers.add(0, "guessed")
    points, codes = ArrayPoints(np.zeros((n, 1))), np.zeros(n, np.int32)
    return Audit(answers, points, codes, allowed, spread(0.1, 1), np.random.default_rng(seed))


def tell(audit, row, label):
    audit.answers.add(row, label)
    audit.hear(row, audit.answers.code_of[row])


def run(seed, truth, choose):
    audit = start(seed)
    while not audit.done:
        row = choose(audit)
        tell(audit, row, truth(row))
    return audit.passed, audit.drawn, audit.errors


def test_holding_back_the_errors_changes_nothing():
    def truth(row):
        return "other" if row % 25 == 1 else "guessed"

    def in_order(audit):
        return audit.wanted(1, ())[0]

    def errors_last(audit):
        return min(reversed(audit.wanted(500, ())), key=truth)

    verdicts = [run(seed, truth, in_order) for seed in range(30)]
    assert verdicts == [run(seed, truth, errors_last) for seed in range(30)]
    assert {passed for passed, *_ in verdicts} == {True, False}


def test_volunteered_answers_do_not_pass_an_audit():
    audit = start(0)
    first = audit.wanted(1, ())[0]
    for row in set(range(1, 400)) - {first}:
        tell(audit, row, "guessed")
    assert not audit.done
    assert audit.wanted(1, ()) == [first]


def test_dont_know_counts_as_an_error():
    passed, drawn, errors = run(0, lambda row: None, lambda audit: audit.wanted(1, ())[0])
    assert not passed
    assert errors == drawn
