"""The clusters that same-cluster answers add up to, by correlation clustering one answer at a time.

A row joins a cluster on a "same", and founds one once it is "different" from all the others. When
answers conflict, a row moves or two clusters merge only if fewer answers are then contradicted.
The state follows from the answers and their order, and from nothing else.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from typing import TypeAlias

Pair: TypeAlias = tuple[int, int]

_TRIES = 2  # Members of one cluster to show beside a row while the answer is "don't know".
_UNREADABLE = 3  # After only "don't know" beside so many rows, the fault is taken to be this row's.


def pair(i: int, j: int) -> Pair:
    return (i, j) if i < j else (j, i)


class Partition:
    """Clusters numbered in order of discovery. When one goes, the later ones move up.

    Attributes
    ----------
    links
        For each row, its answer with each other row.
    members, label_of
        Each cluster's rows, and each row's cluster: None where "don't know" leaves it open.
    unplaced
        The rows that need more answers.
    contradicted
        The pairs whose answers go against the clusters.
    revised
        Set when a row loses or changes its label. The reader clears it.
    """

    def __init__(self) -> None:
        self.links: defaultdict[int, dict[int, bool | None]] = defaultdict(dict)
        self.members: list[list[int]] = []
        self.label_of: dict[int, int | None] = {}
        self.unplaced: dict[int, None] = {}
        self.contradicted: dict[Pair, None] = {}
        self.revised = False
        self._to_place: deque[int] = deque()  # Rows whose votes have changed.
        self._to_recount: list[Pair] = []  # Contradicted pairs whose votes are yet to be counted.

    def add(self, i: int, j: int, same: bool | None) -> None:
        """Take in one answer, and all the moves that it calls for."""
        self.links[i][j] = self.links[j][i] = same
        for row in i, j:
            if row not in self.label_of:
                self.unplaced[row] = None
            elif same if self.label_of[row] is None else self._unreadable(row):
                self._remove(row)
        self._compare(i, j)
        self._to_place += i, j
        while self._to_place or self._to_recount:
            if not self._to_place:
                self._recount(*self._to_recount.pop())
            elif (row := self._to_place.popleft()) in self.unplaced:
                self.place(row)

    def votes(self, rows: Iterable[int]) -> Counter[int]:
        """For each cluster, the "same" less the "different" between these rows and its members."""
        votes: Counter[int] = Counter()
        for row in rows:
            for other, same in self.links[row].items():
                if same is not None and (label := self.label_of.get(other)) is not None:
                    votes[label] += 1 if same else -1
        return votes

    def partners(self, row: int) -> dict[int, list[int]]:
        """The clusters not ruled out for a row, each with the members still worth showing."""
        votes, links = self.votes([row]), self.links[row]
        return {
            label: [member for member in members[:_TRIES] if member not in links]
            for label, members in enumerate(self.members)
            if votes[label] >= 0
        }

    def place(self, row: int) -> None:
        """Give a row its label, if the answers settle it. The first row needs none."""
        label = next((best for best, lead in self.votes([row]).most_common(1) if lead > 0), None)
        if label is None and not self._unreadable(row):
            partners = self.partners(row)
            if any(partners.values()):
                return
            if not partners:
                label = len(self.members)
                self.members.append([])
        if label is not None:
            self.members[label].append(row)
        self.label_of[row] = label
        self.unplaced.pop(row, None)
        for other in self.links[row]:
            self._compare(row, other)
        self._to_place += self.links[row]

    def _unreadable(self, row: int) -> bool:
        """Whether the oracle seems unable to judge this row, so that it cannot lead a cluster."""
        links = self.links[row]
        if any(same is not None for same in links.values()):
            return False
        return sum(len(self.links[other]) < len(links) for other in links) >= _UNREADABLE

    def _compare(self, i: int, j: int) -> None:
        """Note whether the answer about two rows goes against their labels."""
        same, a, b = self.links[i][j], self.label_of.get(i), self.label_of.get(j)
        if None not in (same, a, b) and same != (a == b):
            self.contradicted[pair(i, j)] = None
            self._to_recount.append((i, j))
        else:
            self.contradicted.pop(pair(i, j), None)

    def _recount(self, i: int, j: int) -> None:
        """Side with a contradicted answer if the votes do: merge two clusters, or free a row."""
        a, b = self.label_of.get(i), self.label_of.get(j)
        if a is None or b is None:
            return
        if a != b and self.votes(self.members[a])[b] > 0:
            self.members[min(a, b)] += self.members[max(a, b)]
            self._drop(max(a, b))
            return
        for row, label in (i, a), (j, b):
            votes = self.votes([row])
            if votes[label] < max(0, *votes.values()):
                self._remove(row)
                return

    def _remove(self, row: int) -> None:
        label, self.unplaced[row], self.revised = self.label_of.pop(row), None, True
        if label is not None:
            self.members[label].remove(row)
            if not self.members[label]:
                self._drop(label)
        self._to_place += self.unplaced
        for i, j in list(self.contradicted):
            self._compare(i, j)

    def _drop(self, label: int) -> None:
        """Delete a cluster and number the rest anew. The rows left open get another try."""
        del self.members[label]
        self.unplaced |= {row: None for row, old in self.label_of.items() if old is None}
        self.label_of = {row: new for new, rows in enumerate(self.members) for row in rows}
        self._to_place += self.unplaced
        self.revised = True
        for row in self.label_of:
            for other in self.links[row]:
                self._compare(row, other)
