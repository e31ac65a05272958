import numpy as np
import pytest
from scipy import signal, stats

import fastrecover as fr
from fastrecover.geometry import sampling
from fastrecover.geometry.sampling import hit_and_run

TRAPEZOID = [[0, 0], [4, 0], [1, 1], [0, 1]]


def uniform(values):
    return stats.kstest(values, "uniform").pvalue > 1e-4


@pytest.mark.parametrize(("solver", "n"), [("auto", 40_000), ("highs", 600)])
def test_the_moments_of_a_trapezoid(solver, n):
    points = fr.Hull(TRAPEZOID, solver).sample(n, seed=0)
    assert points.shape == (n, 2)
    assert fr.Hull(TRAPEZOID).contains(points).all()
    assert points.mean(axis=0) == pytest.approx([1.4, 0.4], rel=3 / n**0.5)
    assert points.var(axis=0) == pytest.approx([0.8733, 0.07333], rel=5 / n**0.5)


def test_a_thin_body():
    points = fr.Hull([[0, 0], [1, 0], [0, 1e-10], [1, 1e-10]]).sample(4000, seed=0)
    assert uniform(points[:, 0])
    assert uniform(points[:, 1] * 1e10)


def test_a_flat_body():
    points = fr.Hull([[10, 10, 0], [10, 10, 10]]).sample(4000, seed=0)
    assert (points[:, :2] == 10).all()
    assert uniform(points[:, 2] / 10)


def test_the_defaults_mix_in_a_simplex():
    walk = hit_and_run(fr.Hull(np.vstack([np.zeros(20), np.eye(20)])), 1000, seed=0)
    variance = 20 / (21**2 * 22)
    assert walk.points.mean(axis=0) == pytest.approx(1 / 21, abs=4 * (variance / 1000) ** 0.5)
    assert walk.points.var(axis=0).mean() == pytest.approx(variance, rel=0.06)
    assert walk.ess > 500
    assert walk.r_hat < 1.03


def test_the_kernel_settles_every_step_in_a_degenerate_body(monkeypatch):
    monkeypatch.delattr(sampling, "_by_highs")
    lattice = np.indices([3] * 5).reshape(5, -1).T / 2
    points = fr.Hull(np.vstack([lattice, lattice]) + 1e6).sample(2000, seed=0) - 1e6
    assert all(uniform(column) for column in points.T)


def test_highs_takes_over_when_the_kernel_cannot_decide(monkeypatch):
    monkeypatch.setattr(sampling, "LEVEL_GAP", -1.0)
    assert uniform(fr.Hull([[0], [1]]).sample(200, seed=0).ravel())


def test_diagnostics_expose_chains_that_have_not_mixed():
    walk = hit_and_run(fr.Hull(np.eye(21)), 1000, thin=1, seed=0)
    assert walk.ess < 50
    assert walk.r_hat > 1.5


def test_the_effective_size_of_an_autoregression():
    noise = np.random.default_rng(0).normal(size=(20_000, 4, 1))
    draws = signal.lfilter([1], [1, -0.8], noise, axis=0)
    assert sampling.effective_size(draws) == pytest.approx(80_000 * 0.2 / 1.8, rel=0.1)
    assert sampling.r_hat(draws) == pytest.approx(1, abs=0.002)


def test_the_seed_decides_the_points_on_any_number_of_threads():
    V = np.random.default_rng(0).normal(size=(40, 4))
    one, two = (fr.Hull(V, n_jobs=jobs).sample(3000, seed=1) for jobs in (1, 2))
    assert np.array_equal(one, two)
    assert not np.array_equal(one, fr.Hull(V).sample(3000, seed=2))


def test_small_cases():
    assert fr.Hull(TRAPEZOID).sample(0).shape == (0, 2)
    assert fr.Hull([[1, 2]]).sample(3).tolist() == [[1, 2]] * 3
    assert np.isnan(hit_and_run(fr.Hull(TRAPEZOID), 1).ess)
    with pytest.raises(ValueError, match="thin must be at least 1"):
        fr.Hull(TRAPEZOID).sample(5, thin=0)


def test_the_hull_trick_scales_about_the_centre_of_mass():
    V = np.array(TRAPEZOID + [[0.1, 0.9]] * 20)  # Repeats would drag a mean of the vertices.
    centers = (1.5 * V - fr.hull_trick(V, 0.5, seed=0, samples=20_000).vertices) / 0.5
    assert centers == pytest.approx(np.tile(centers[0], (len(V), 1)))
    assert centers[0] == pytest.approx([1.4, 0.4], rel=0.02)


@pytest.mark.parametrize(("count", "m"), [(1, 3), (3, 5), (30, 6)])
@pytest.mark.parametrize("gamma", [0, 0.3])
def test_the_hull_trick_lies_between_the_hull_and_its_closure(count, m, gamma):
    V = np.random.default_rng(0).normal(size=(count, m))
    enlarged = fr.hull_trick(V, gamma, seed=0)
    assert enlarged.contains(V).all()
    assert fr.Hull(V).contains(enlarged.vertices, gamma).all()
