"""Linear programs through HiGHS's own bindings. A failure is raised, and is never a verdict."""

from typing import Any

import numpy as np

from fastrecover_kernels.jit import Floats


class SolverError(ArithmeticError):
    """No solver could settle a linear program, so there is no verdict."""


def check(status: Any) -> None:
    """Raise if HiGHS refused a call. It would otherwise go on to report the previous problem."""
    if status.name == "kError":
        raise SolverError("HiGHS refused the linear program")


class EqualityProgram:
    """Minimise cost @ x subject to matrix @ x = b and x >= 0, warm-started from one b to the next.

    HiGHS's tolerances are absolute, so the matrix must be well scaled. Use one object a thread.
    """

    def __init__(self, matrix: Floats, cost: Floats) -> None:
        import highspy

        rows, columns = matrix.shape
        self.highs = highs = highspy.Highs()
        self._rows = np.arange(rows, dtype=np.int32)
        for option, value in {
            "output_flag": False,
            "presolve": "off",
            "primal_feasibility_tolerance": 1e-10,
            "dual_feasibility_tolerance": 1e-10,
            "small_matrix_value": 1e-12,
        }.items():
            check(highs.setOptionValue(option, value))
        none, zeros = np.empty(0, np.int32), np.zeros(rows)
        check(highs.addRows(rows, zeros, zeros, 0, none, none, np.empty(0)))
        starts = np.arange(columns, dtype=np.int32) * rows
        bounds = np.zeros(columns), np.full(columns, np.inf)
        entries = np.tile(self._rows, columns), matrix.T.ravel()
        check(highs.addCols(columns, cost, *bounds, matrix.size, starts, *entries))

    def solve(self, b: Floats) -> tuple[Floats, Floats]:
        """The optimal x, and the dual of each row."""
        check(self.highs.changeRowsBounds(len(b), self._rows, b, b))
        for _ in range(2):
            self.highs.run()
            status = self.highs.getModelStatus()
            if status.name == "kOptimal":
                solution = self.highs.getSolution()
                return np.array(solution.col_value), np.array(solution.row_dual)
            self.highs.clearSolver()  # The warm start may be what failed.
        raise SolverError(f"HiGHS could not solve a linear program: {status.name}")
