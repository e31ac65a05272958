"""The closure of a metric margin: a row joins a cluster within gamma diameters of a member."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from fastrecover.assumptions.closure import Closure, Cover, Step, Suggestion
from fastrecover.assumptions.metric_cluster import Cluster
from fastrecover.assumptions.pool import Contradiction, Pool
from fastrecover.geometry.metric_forms import Metrics
from fastrecover.geometry.metrics import Metric
from fastrecover.geometry.neighbours import Index, ScanIndex
from fastrecover.points import OPEN
from fastrecover_kernels.ball_tree import GONE
from fastrecover_kernels.jit import Floats, Ints

_MOST_TREES = 8  # With more metrics than this, each is searched too seldom to repay a tree.
_STRAGGLERS = 0.02  # The share of the pool below which open rows are taken for a cluster's fringe.
_HELD_VALUES, _HELD_ROWS = 2**19, 2**13  # About the most that a sweep holds back.
_PROBES = 512


class MetricClosure(Closure):
    """Floods outwards from the answers, through an index of the rows that are open or answered.

    That index tags an open row `ANY`, which equals `OPEN`, and an answer with its code. So a
    cluster's search meets just the rows that it may prove and the answers that would refute it.
    """

    def __init__(
        self,
        pool: Pool,
        rng: np.random.Generator,
        gamma: float,
        metrics: Metrics,
        classes: Sequence[Hashable],
    ) -> None:
        super().__init__(pool, rng)
        self.gamma, self.metrics, self.classes = gamma, metrics, classes
        self.clusters: dict[int, Cluster] = {}
        self._restless: set[int] = set()
        self._targets: Ints = np.empty(0, np.int64)  # The pool positions that the indexes hold.
        self._slots = np.empty(0, np.int64)  # The other way round, with -1 for the rest.
        self._indexes: dict[Metric, Index] = {}
        self._units: dict[Metric, float] = {}
        self._gaps = np.empty(0)  # From each target to the nearest answer; -1 if it is not open.
        self._nearest = np.empty(0, np.int32)  # That answer's code.
        self._added: list[int] = []
        self._spread = 0  # How many of those answers the gaps account for.
        self._placed = 0  # And how many the clusters and indexes do.
        self._known = np.empty(0, np.bool_)  # Whether each position is some cluster's member.

    def add(self, position: int, code: int) -> None:
        if code not in self.clusters:
            self.clusters[code] = Cluster(self.metrics.of(self.classes[code]), self.gamma, position)
        self.clusters[code].answers += 1
        self._added.append(position)

    def seeded(self, code: int) -> bool:
        return code in self.clusters and self.clusters[code].reach > 0

    def flood(self) -> None:
        self._catch_up()
        while self._restless:
            self._flood(min(self._restless))

    def _catch_up(self) -> None:
        """Take in the rows appended and the answers added since the last time."""
        pool = self.pool
        if len(pool) > len(self._slots):
            self._reindex()
        if self._placed == len(self._added):
            return
        positions, self._placed = np.array(self._added[self._placed :]), len(self._added)
        proved, positions = positions[self._known[positions]], positions[~self._known[positions]]
        self._known[positions] = True
        codes = pool.codes[positions]
        for code in set(codes.tolist()):
            self.clusters[code].admit(pool.X, positions[codes == code])
            self._restless.add(code)
        self._retag(self._slots[positions], codes)
        for position in proved.tolist():
            self._confront(position)

    def _reindex(self) -> None:
        pool = self.pool
        self._known = np.append(self._known, np.zeros(len(pool) - len(self._known), np.bool_))
        self._targets = np.flatnonzero((pool.codes == OPEN) | pool.asked)
        self._slots = np.full(len(pool), -1)
        self._slots[self._targets] = np.arange(len(self._targets))
        self._gaps = np.where(pool.codes[self._targets] == OPEN, np.inf, -1.0)
        self._nearest = np.full(len(self._targets), OPEN, np.int32)
        self._indexes, self._spread = {}, 0
        for code, cluster in self.clusters.items():
            cluster.searched = -1.0
            self._restless.add(code)

    def _index(self, metric: Metric) -> Index:
        if metric not in self._indexes:
            pool, targets = self.pool, self._targets
            first = next(iter(self._indexes.values()), None)
            if len(self._indexes) < _MOST_TREES or not isinstance(first, Index):
                index = metric.quick_index(pool.X.take(targets, axis=0))
            else:
                index = ScanIndex(metric, self._shared_rows())
            codes = pool.codes[targets]
            closed = np.flatnonzero(codes != OPEN)
            index.tag(closed, np.where(pool.asked[targets[closed]], codes[closed], GONE))
            self._indexes[metric] = index
        return self._indexes[metric]

    def _shared_rows(self) -> Floats:
        scans = (index.X for index in self._indexes.values() if type(index) is ScanIndex)
        rows = next(scans, None)
        return self.pool.X.take(self._targets, axis=0) if rows is None else rows

    def _retag(self, slots: Ints, tags: Ints | int, but: Index | None = None) -> None:
        self._gaps[slots] = -1.0
        for index in self._indexes.values():
            if index is not but:
                index.tag(slots, tags)

    def _confront(self, position: int) -> None:
        """Try an answer that other clusters passed over, as it was already proved."""
        pool = self.pool
        for code, cluster in self.clusters.items():
            if code != pool.codes[position] and self._witness(
                cluster, pool.X[position], cluster.members, cluster.reach
            ):
                raise Contradiction(int(pool.rows[position]), code)

    def _flood(self, code: int) -> None:
        pool, cluster = self.pool, self.clusters[code]
        index = self._index(cluster.metric)
        while True:
            if not len(cluster.fresh):
                cluster.stretch(pool.X)
                if cluster.searched >= cluster.reach:
                    break
                cluster.fresh, cluster.searched = cluster.members, cluster.reach
            slots = index.take(pool.X.take(cluster.fresh, axis=0), code, cluster.reach)
            cluster.fresh = cluster.fresh[:0]
            if len(slots):
                positions = self._targets[slots]
                pool.prove(positions, code)
                self._known[positions] = True
                self._retag(slots, GONE, but=index)
                cluster.admit(pool.X, positions)
        self._restless.remove(code)

    def suggest(self, count: int, pending: Ints) -> Suggestion:
        """Farthest first: it meets every cluster early, and then each one's opposite end."""
        self._catch_up()
        pool, gaps = self.pool, self._gaps
        for position in self._added[self._spread :]:
            code = int(pool.codes[position])
            self._nearest[self._approach(gaps, position, self.clusters[code].metric)] = code
        self._spread = len(self._added)
        if count > 1 or len(pending):
            gaps = gaps.copy()
            slots = self._slots[pending]
            gaps[slots[slots >= 0]] = -1.0
            for position in pending.tolist():
                self._approach(gaps, position, self._likely_metric(position))
        chosen: list[int] = []
        while len(chosen) < count and len(gaps) and gaps[slot := self._farthest(gaps)] >= 0:
            position = int(self._targets[slot])
            if pool.asked[position]:  # "Don't know" is the one answer that is never added.
                gaps[slot] = self._gaps[slot] = -1.0
                continue
            chosen.append(position)
            if len(chosen) < count:
                gaps[slot] = -1.0
                self._approach(gaps, position, self._likely_metric(position))
        fringe = (
            bool(chosen)
            and self.seeded(int(self._nearest[self._slots[chosen[0]]]))
            and np.count_nonzero(self._gaps >= 0) <= _STRAGGLERS * len(pool)
        )
        return Suggestion(np.array(chosen, np.int64), bool(fringe))

    def _farthest(self, gaps: Floats) -> int:
        slot = int(gaps.argmax())
        if gaps[slot] == np.inf:
            return int(self.rng.choice(np.flatnonzero(gaps == np.inf)))
        return slot

    def _likely_metric(self, position: int) -> Metric:
        slot = self._slots[position]
        cluster = self.clusters.get(int(self._nearest[slot])) if slot >= 0 else None
        return cluster.metric if cluster else self.metrics.distinct[0]

    def _approach(self, gaps: Floats, position: int, metric: Metric) -> Ints:
        """Lower the gaps for a question at `position`, and return the slots where they fell."""
        widest = float(gaps.max(initial=-1.0))
        if widest <= 0:
            return np.empty(0, np.int64)
        unit, point = self._unit(metric), self.pool.X[position : position + 1]
        slots, lengths = self._index(metric).around(point, widest * unit)
        lengths /= unit
        nearer = lengths < gaps[slots]
        gaps[slots[nearer]] = lengths[nearer]
        return slots[nearer]

    def _unit(self, metric: Metric) -> float:
        """The extent of the data under a metric, by which distances under several compare."""
        if metric not in self._units:
            X = self.pool.X
            extent = metric.between(X[:1], X[:: 1 + len(X) // _PROBES]).max()
            self._units[metric] = float(extent) if 0 < extent < np.inf else 1.0
        return self._units[metric]

    def _groups(self) -> dict[Metric, list[int]]:
        groups: dict[Metric, list[int]] = {}
        for code, cluster in self.clusters.items():
            groups.setdefault(cluster.metric, []).append(code)
        return groups

    def likeliest(self, point: Floats) -> Sequence[int]:
        self._catch_up()
        pool, share = self.pool, 16 + 4096 // max(len(self.clusters), 1)
        scores: list[tuple[float, int]] = []
        for metric, codes in self._groups().items():
            parts = [self.clusters[code].members for code in codes]
            parts = [part[:: 1 + len(part) // share] for part in parts]
            lengths = metric.between(point[None], pool.X.take(np.concatenate(parts), axis=0))[0]
            least = np.minimum.reduceat(lengths, np.cumsum([0, *map(len, parts[:-1])]))
            scores += zip((least / self._unit(metric)).tolist(), codes, strict=True)
        return [code for _, code in sorted(scores)]

    def cover(self, rows: int, hold_back: bool) -> Cover:
        self._catch_up()
        pool, parts = self.pool, []
        for metric, codes in self._groups().items():
            members = [self.clusters[code].members for code in codes]
            sizes, X = list(map(len, members)), pool.X.take(np.concatenate(members), axis=0)
            reach = np.repeat([self.clusters[code].reach for code in codes], sizes)
            index = metric.quick_index(X)
            index.set_reach(reach * _core(index, X, reach, rows) if hold_back else reach)
            parts.append((index, np.repeat([*codes, OPEN], [*sizes, 1]).astype(np.int32)))
        return _Landmarks(parts)

    def _witness(
        self, cluster: Cluster, point: Floats, among: Ints, reach: float
    ) -> tuple[int, float] | None:
        """A position that surely reaches `point`, and its distance."""
        rows = self.pool.X.take(among, axis=0)
        lengths = cluster.metric.at_most(np.broadcast_to(point, rows.shape), rows)
        at = int(lengths.argmin())
        return (int(among[at]), float(lengths[at])) if lengths[at] <= reach else None

    def justify(self, row: int, point: Floats, code: int, earlier: Ints) -> Step | None:
        pool, cluster = self.pool, self.clusters[code]
        if not len(earlier):
            return None
        pairs = np.array(cluster.widenings)
        usable = pairs[np.isin(pairs, earlier).all(axis=1)].tolist()
        a, b = usable[-1] if usable else (int(earlier[0]),) * 2
        width = cluster.span(pool.X, a, b) if a != b else 0.0
        witness = self._witness(cluster, point, earlier, cluster.reach_at(width))
        if witness is None:
            return None
        near, first, second = pool.rows[[witness[0], a, b]].tolist()
        numbers = {"distance": witness[1], "diameter": width, "gamma": self.gamma}
        if witness[1] == 0:
            return Step(row, (near,), f"row {row} is at distance 0 from row {near}", numbers)
        text = (
            f"row {row} is {witness[1]:.4g} from row {near}, which is within {self.gamma:.4g} "
            f"times the {width:.4g} between rows {first} and {second}"
        )
        return Step(row, tuple(dict.fromkeys([near, first, second])), text, numbers)


def _core(index: Index, X: Floats, reach: Floats, rows: int) -> float:
    """The share of the reach, at least a half, that still covers all but a few thousand `rows`.

    It is judged on how far some of the members are from their nearest other member.
    """
    probes = np.flatnonzero(reach > 0)
    probes = probes[:: 1 + len(probes) // _PROBES]
    held = len(probes) * min(_HELD_ROWS, _HELD_VALUES // X.shape[1]) // max(rows, 1)
    if held >= len(probes):
        return 0.5
    own = np.arange(len(probes))
    index.tag(probes, own)
    shares = index.nearest(X[probes], reach[probes], own).distances / reach[probes]
    index.tag(probes, OPEN)
    return max(0.5, float(np.sort(shares)[-1 - held]))


@dataclass(frozen=True)
class _Landmarks:
    """For each metric, an index of members that know their reach, and their codes, then `OPEN`."""

    parts: Sequence[tuple[Index, Ints]]

    def __call__(self, block: Floats, start: int, codes: Ints) -> None:
        for index, owners in self.parts:
            left = codes == OPEN
            if left.all():
                codes[:] = owners.take(index.reaching(block))
            else:
                codes[left] = owners.take(index.reaching(block[left]))
