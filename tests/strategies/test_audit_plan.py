import math

import numpy as np
import pytest

from fastrecover.strategies.audit_plan import HIGHEST_STAKE, Risks, plan_audit, tightest_plan

NEEDED = math.log(20)


def plan(counts, spare):
    risks = Risks.of(np.array([*counts]), np.array([*counts.values()], float))
    return plan_audit(risks, spare, NEEDED, 0.0)


def test_a_clean_audit_takes_about_three_over_the_error():
    clean = plan({1e-7: 10**6}, 10**4)
    assert (clean.outright, clean.draws) == (0, pytest.approx(300 / HIGHEST_STAKE, rel=0.02))


@pytest.mark.parametrize("share", [0.2, 0.5, 0.8])
def test_scattered_errors_cost_what_kellys_bet_does(share):
    growth = 0.01 * (1 - share + share * math.log(share))
    assert plan({0.01 * share: 10**8}, 10**6).draws == pytest.approx(NEEDED / growth, rel=0.15)


def test_rows_that_are_surely_wrong_are_asked_outright():
    assert 4000 < plan({0.99: 5000, 1e-5: 95_000}, 1000).outright <= 5000


def test_a_budget_gets_the_least_bound_that_it_affords():
    risks = Risks.of(np.array([1e-7]), np.array([1e6]))
    spare, fitting = tightest_plan(risks, 100, NEEDED, 0.0, 50)
    assert fitting.questions <= 50 < plan_audit(risks, int(spare * 0.9), NEEDED, 0.0).questions
