"""The member of the stack that draws flat borders: multinomial logistic regression.

With few coefficients it is Bayesian, by Laplace's approximation. A row's log-odds are then
moderated by their posterior variance (MacKay, 1992), so doubt stays where the answers have not
pinned a border down. With many coefficients, as on embeddings, it is a plain penalised fit.
"""

from functools import partial

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from fastrecover.learning.members import Fit, Member
from fastrecover.learning.model import Rows
from fastrecover.points.groups import rows_by_code
from fastrecover_kernels.jit import Floats, Ints

_WHITENED_COLUMNS = 64  # Past it, whitening blows up more noise than it undoes stretch.
_LEAST_VARIANCE = 1e-9  # Of the largest. A thinner direction is float32's rounding.
_FEW_COEFFICIENTS = 200  # With no more, a Hessian is cheap.
_SHARP = 1e4  # The prior variance then, times the columns: so wide that a border can be sharp.
_SMOOTH = 30.0  # The prior variance otherwise, as suits embeddings.
_NEWTON_STEPS, _HALVINGS, _SETTLED = 50, 30, 0.01  # It stops when a step would gain so few nats.
_ROUNDING = 1e-13  # Of a Hessian, beside its largest entry.
_ITERATIONS = 20  # Of L-BFGS. It starts from the last fit, so that few are enough.


class Linear(Member):
    weight = 0.4
    most_classes = 256  # A fit takes time in proportion, and each class has few answers by then.

    def __init__(self, pool: Rows) -> None:
        m, self._axes = pool.Z.shape[1], None
        if m <= _WHITENED_COLUMNS and len(pool.Z) > m:
            variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(pool.Z.T)))
            self._axes = axes / np.sqrt(m * (variances + _LEAST_VARIANCE * (variances[-1] or 1)))
        self._mode: Floats = np.empty(0)

    def fit(self, pool: Rows, training: Rows, codes: Ints, k: int) -> Fit:
        seen, places, counts = np.unique(codes, return_inverse=True, return_counts=True)
        A, covariance = _design(training.Z, self._axes), None
        if len(self._mode) != len(seen):
            self._mode = np.zeros((len(seen), A.shape[1]))
        if self._axes is not None and self._mode.size <= _FEW_COEFFICIENTS:
            self._mode, covariance = _posterior(A, places, _SHARP * len(self._axes), self._mode)
        else:
            loss, options = partial(_loss, A, places, _SMOOTH), {"maxiter": _ITERATIONS}
            found = minimize(loss, self._mode.ravel(), jac=True, method="L-BFGS-B", options=options)
            self._mode = found.x.reshape(len(seen), -1)
        # A class with fewer answers than coefficients has a posterior far from Gaussian, whose
        # approximation would cast doubt on every row.
        pinned = np.minimum(1, counts / A.shape[1]) ** 2
        return Fit(partial(_scores, self._axes, self._mode, covariance, pinned, seen, k))


def _design(Z: Floats, axes: Floats | None) -> Floats:
    return np.column_stack([Z if axes is None else Z @ axes, np.ones(len(Z), Z.dtype)])


def _loss(A: Floats, codes: Ints, variance: float, mode: Floats) -> tuple[float, Floats]:
    """The negative log-posterior and its gradient, for coefficients in one flat array."""
    logs = log_softmax(A @ mode.reshape(-1, A.shape[1]).T.astype(A.dtype), axis=1)
    residuals, answers = np.exp(logs.clip(-50)), (np.arange(len(A)), codes)  # None is subnormal.
    residuals[answers] -= 1
    loss = mode @ mode / (2 * variance) - logs[answers].sum(dtype=np.float64)
    return loss, (residuals.T @ A).ravel() + mode / variance


def _posterior(A: Floats, codes: Ints, variance: float, start: Floats) -> tuple[Floats, Floats]:
    """By Newton's method: the mode, shaped (k, d) as `start` is, and covariance (k, d, k, d)."""
    loss, mode, shape = partial(_loss, A, codes, variance), start.ravel(), start.shape
    for _ in range(_NEWTON_STEPS):
        shares = softmax(A @ mode.reshape(shape).T, axis=1)
        weighted = (shares[:, :, None] * A[:, None, :]).reshape(len(A), -1)
        hessian = block_diag(*np.split(weighted.T @ A, shape[0])) - weighted.T @ weighted
        # The second term is for far rows, whose rounding could swamp the prior.
        hessian += np.eye(mode.size) * (1 / variance + _ROUNDING * hessian.max())
        now, gradient = loss(mode)
        step = np.linalg.solve(hessian, gradient)
        if step @ gradient < 2 * _SETTLED:
            break
        tries = (mode - step / 2**halvings for halvings in range(_HALVINGS))
        mode = next((tried for tried in tries if loss(tried)[0] < now), mode)
    return mode.reshape(shape), np.linalg.inv(hessian).reshape(shape * 2)


def _scores(
    axes: Floats | None,
    mode: Floats,
    covariance: Floats | None,
    pinned: Floats,
    seen: Ints,
    k: int,
    rows: Rows,
) -> Floats:
    """With a covariance, log-odds against the likeliest class over sqrt(1 + variance x pi / 8)."""
    A = _design(rows.Z, axes)
    logits, scores = A @ mode.T.astype(A.dtype), np.zeros((len(A), k), np.float32)
    if covariance is not None:
        own = np.einsum("jajb->jab", covariance)
        for top, at in enumerate(rows_by_code(logits.argmax(axis=1), len(mode))):
            spreads = own + own[top] - 2 * covariance[:, :, top]
            variances = np.einsum("jia,ia->ij", A[at] @ spreads, A[at]).clip(0) * pinned
            logits[at] = (logits[at] - logits[at, top, None]) / np.sqrt(1 + np.pi / 8 * variances)
    scores[:, seen] = logits
    return scores
