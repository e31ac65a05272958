"""The measured margin of a labelling."""

from collections.abc import Hashable
from dataclasses import dataclass


@dataclass(frozen=True)
class Margin:
    """How far a labelling is from breaking an assumption.

    Attributes
    ----------
    per_cluster : dict
        Each label's margin. It is infinite when no foreign row could ever be reached.
    witnesses : dict
        For each label, the rows that set its margin: first the foreign row, then the cluster's own
        rows that it is measured against. Empty where there are none.
    """

    per_cluster: dict[Hashable, float]
    witnesses: dict[Hashable, tuple[int, ...]]

    @property
    def cluster(self) -> Hashable:
        """The label with the least margin."""
        return min(self.per_cluster, key=self.per_cluster.__getitem__)

    @property
    def gamma(self) -> float:
        """The margin of the whole labelling."""
        return self.per_cluster[self.cluster]

    @property
    def witness(self) -> tuple[int, ...]:
        """The rows that set `gamma`."""
        return self.witnesses[self.cluster]
