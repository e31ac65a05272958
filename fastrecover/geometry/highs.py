"""Every use of the HiGHS solver. A failure is raised, and is never a verdict.

HiGHS gives each calling thread one pool of workers, sized by the first solve, and later solves that
ask for another size fail. So ours run on a thread of their own, and leave the host's pool alone.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from fastrecover.tolerances import LP_FEASIBILITY, LP_ZERO
from fastrecover_kernels.jit import Floats


class SolverError(ArithmeticError):
    """No solver could settle a linear program, so there is no verdict."""


def check(status: Any) -> None:
    """Raise if HiGHS refused a call. It would otherwise go on to report the previous problem."""
    if status.name == "kError":
        raise SolverError("HiGHS refused the linear program")


class Solver:
    """A silent HiGHS model, `highs`, to be solved only through `run`. Use one object a thread."""

    def __init__(self, **options: Any) -> None:
        import highspy  # On first use, as importing it has clashed with ortools.

        self.highs = highspy.Highs()
        self._thread = ThreadPoolExecutor(1)  # It ends when this object is dropped.
        # Our models are solved again after small changes, and presolve would be redone each time.
        defaults = {"output_flag": False, "threads": 1, "presolve": "off"}
        for option, value in (defaults | options).items():
            check(self.highs.setOptionValue(option, value))

    def run(self) -> str:
        """Solve, and name the status. Any but "kOptimal" and "kInfeasible" is undecided."""
        self._thread.submit(self.highs.run).result()
        return str(self.highs.getModelStatus().name)


class EqualityProgram(Solver):
    """Minimise cost @ x subject to matrix @ x = b and x >= 0, warm-started from one b to the next.

    HiGHS's tolerances are absolute, so the matrix must be well scaled.
    """

    def __init__(self, matrix: Floats, cost: Floats) -> None:
        super().__init__(
            primal_feasibility_tolerance=LP_FEASIBILITY,
            dual_feasibility_tolerance=LP_FEASIBILITY,
            small_matrix_value=LP_ZERO,
        )
        highs, (rows, columns) = self.highs, matrix.shape
        self._rows = np.arange(rows, dtype=np.int32)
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
            if (status := self.run()) == "kOptimal":
                solution = self.highs.getSolution()
                return np.array(solution.col_value), np.array(solution.row_dual)
            self.highs.clearSolver()  # The warm start may be what failed.
        raise SolverError(f"HiGHS could not solve a linear program: {status}")
