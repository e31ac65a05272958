"""Each guesser against a plain computation of the same thing."""

import numpy as np
import pytest
from scipy.cluster.hierarchy import cophenet, linkage
from scipy.spatial.distance import cdist, squareform
from scipy.stats import multivariate_normal

from fastrecover.learning.committee import Committee
from fastrecover.learning.ridge import Ridges
from fastrecover.learning.shapes import Shapes
from fastrecover.learning.strays import Remoteness
from fastrecover.learning.voters import Forest, Scale, Vote
from fastrecover.validation import as_floats
from fastrecover_kernels.learning.linkage import link, prim


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("m", [1, 3, 20])
def test_linkage_is_scipys(rng, m):
    X = rng.integers(40, size=(150, m)).astype(np.float32)
    answers = np.where(rng.random(150) < 0.1, rng.integers(4, size=150), -1).astype(np.int32)
    order, codes = np.empty((2, 150), np.int32)
    gaps, near, far = np.empty((3, 150), np.float32)
    prim(X.T.copy(), order, gaps)
    link(order, gaps, answers, codes, near, far)
    steps = squareform(cophenet(linkage(X, "single"))) ** 2
    by_code = np.array([steps[answers == code].min(axis=0) for code in set(answers) - {-1}])
    np.testing.assert_allclose([near, far], np.sort(by_code, axis=0)[:2], rtol=1e-6)
    reached = [steps[row, answers == code].min() for row, code in enumerate(codes)]
    np.testing.assert_allclose(reached, near, rtol=1e-6)


def test_ridges_solve_the_linear_system(rng):
    X, codes = rng.normal(size=(200, 3)), rng.integers(3, size=70)
    scale, ridges = Scale.of(X), Ridges(200, (0.01, 1.0))
    squares = cdist(scale(X), scale(X), "sqeuclidean").astype(np.float32)
    for position, code in enumerate(codes):
        ridges.add(position, code, squares[position])
    K = 1 / (1 + squares[:, :70].astype(np.float64))
    for fit, penalty in enumerate((0.01, 1.0)):
        scores = np.sort(K @ np.linalg.solve(K[:70] + penalty * np.eye(70), np.eye(3)[codes]))
        lead = np.minimum(1, scores[:, 2] - scores[:, 1])
        np.testing.assert_allclose(ridges.vote(fit).sure, lead, atol=2e-3)
        np.testing.assert_allclose(ridges.voter(fit, scale, scale(X).T)(X).sure, lead, atol=2e-3)


def test_shapes_are_gaussian_classes(rng):
    codes = np.repeat([0, 1], [200, 100]).astype(np.int32)
    X = np.vstack([rng.normal(size=(200, 3)), rng.normal(1, [2, 0.5, 1], size=(100, 3))])
    parts = [X[codes == code] for code in (0, 1)]
    densities = [len(p) * multivariate_normal(p.mean(0), np.cov(p.T, ddof=0)).pdf(X) for p in parts]
    moved = X @ rng.normal(size=(3, 3)) * [1e-8, 1, 1e8] + [0, 1e6, 0]
    for table in (X, moved):
        assert (Shapes(table, codes)(table).codes == np.argmax(densities, axis=0)).all()


def test_rows_off_an_ellipsoid_are_detached_however_thin_it_is(rng):
    X = rng.uniform(-1, 1, (4000, 2))
    X = np.vstack([[[0, 1.3], [0.01, 1.3]], X[np.hypot(*X.T) < 1]]) @ [[1, 1], [0, 1e-4]]
    codes = np.zeros(len(X), np.int32)
    assert sorted(Shapes(X, codes).detached(X, codes)) == [0, 1]


@pytest.mark.parametrize("k", [2, 300])
def test_a_forest_recalls_its_answers(rng, k):
    X, codes = rng.normal(size=(600, 4)) * [1e-200, 1, 1e200, 0], rng.integers(k, size=600)
    vote = Forest(X, codes.astype(np.int32), 8, 4, rng)(X)
    assert (vote.codes == codes).all()
    assert (vote.sure == 1).all()


def test_a_forest_is_unsure_where_answers_clash(rng):
    vote = Forest(np.ones((2, 1)), np.arange(2, dtype=np.int32), 400, 40, rng)(np.ones((1, 1)))
    assert vote.sure[0] < 0.2


def test_a_joint_vote_weighs_each_lead():
    votes = [
        Vote(np.array([code]), np.array([sure])) for code, sure in [(5, 1), (7, 0.5), (7, 0.5)]
    ]
    assert Vote.of_votes(votes, [1, 2, 1]) == ([7], [0.125])
    assert Vote.of_votes(votes, [2, 1, 1]) == ([5], [0.25])


def test_remoteness_singles_out_the_middle_of_a_ring(rng):
    angles = rng.uniform(0, 2 * np.pi, 3000)
    ring = as_floats(np.column_stack([np.cos(angles), np.sin(angles)]) + 1e9, "X")
    remoteness = Remoteness(Committee(ring[:2000], rng), 1)
    assert remoteness(as_floats(np.full((1, 2), 1e9), "X"))[0] > 100 * remoteness(ring).max()
