"""The closure of a metric margin: a row joins a cluster within gamma diameters of a member.

A flood is a breadth-first search from a cluster's answers, by range queries whose radius, the
reach, grows with the known diameter. Questions follow a farthest-first traversal. Only a distance
that was computed proves a row: the choice of questions can cost a question, never a label.
"""

from collections.abc import Hashable, Sequence
from functools import partial
from itertools import filterfalse, islice

import numpy as np

from fastrecover.assumptions.closure import Closure, Cover, Step, Suggestion
from fastrecover.assumptions.metric.cluster import SEED_ANSWERS, Cluster, MetricCover
from fastrecover.assumptions.metric.targets import Targets
from fastrecover.assumptions.pool import Contradiction, Pool
from fastrecover.metrics.farthest_first import farthest_first
from fastrecover.metrics.forms import Metrics
from fastrecover.metrics.neighbours import Index
from fastrecover.metrics.pseudometrics import Metric
from fastrecover.points import UNLABELLED
from fastrecover_kernels.jit import Floats, Ints
from fastrecover_kernels.metric.ball_tree import GONE

_FRINGE = 0.02  # With this share of the pool open, the rows are taken for a known cluster's edge.
_WIDE_FRINGE, _FRINGE_ANSWERS = 0.25, 4  # Or this share, once more answers have left them open.
_SAMPLE, _LEAST_SAMPLE = 4096, 4  # Rows in all, and of each cluster, that stand for it in ranking.
_WINDOW, _BARREN = 256, 2  # So many answers are barren if each adds fewer members than this,
_SETTLED = 16  # once clusters have this many answers each, and so nearly their full diameters.


class MetricClosure(Closure):
    """Floods outwards from the answers, and asks about the row farthest from them.

    In high dimension a flood gives up on searches that find nothing for long. What it missed is
    made good for each row that is about to be suggested, so that giving up costs no question.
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
        self.targets = Targets(pool)
        self._groups: dict[Metric, dict[int, Cluster]] = {}
        self._units: dict[Metric, float] = {}
        self._unflooded: set[int] = set()
        self._added: list[int] = []
        self._placed = 0  # How many of those answers the clusters and indexes account for.
        self._measured = 0  # And how many the gaps do.
        self._joined = np.zeros(len(pool), np.bool_)  # Whether a position is a cluster's member.
        self._window = (0, 0)  # The numbers of answers and of members when it began.
        self._barren = False

    def add(self, position: int, code: int) -> None:
        if code not in self.clusters:
            metric = self.metrics.of(self.classes[code])
            self.clusters[code] = Cluster(metric, self.gamma, position)
            self._groups.setdefault(metric, {})[code] = self.clusters[code]
        self.clusters[code].answers += 1
        self._added.append(position)

    def seeded(self, code: int) -> bool:
        cluster = self.clusters.get(code)
        if cluster is None or not cluster.reach:
            return False
        if not cluster.needs_seed:
            return True
        # Once a third answer has failed to start a flood, the pool is what is lacking.
        return any(c.answers >= SEED_ANSWERS and c.stalled for c in self.clusters.values())

    def flood(self) -> None:
        self._catch_up()
        for code in sorted(self._unflooded):
            self._flood(code)

    def _catch_up(self) -> None:
        """Take in the rows appended and the answers added since the last time."""
        pool = self.pool
        if len(pool) > (old := len(self._joined)):
            self._joined = np.pad(self._joined, (0, len(pool) - old))
            del self.targets  # Its indexes go before the next are built.
            if len(pool) > 2 * old and self._placed == len(self._added) > 0:
                self._sweep_new_rows(old)
            self.targets, self._measured = Targets(pool), 0
            self._unflooded.update(self.clusters)
            for cluster in self.clusters.values():
                cluster.searched = -1.0
        if self._placed == len(self._added):
            return
        positions, self._placed = np.array(self._added[self._placed :]), len(self._added)
        proved, positions = positions[self._joined[positions]], positions[~self._joined[positions]]
        codes = pool.codes[positions]
        for code in set(codes.tolist()):
            self._admit(positions[codes == code], code, code)
        for position in proved.tolist():  # Other clusters have passed over it so far.
            if (code := self._reached_by(position)) != UNLABELLED:
                raise Contradiction(int(pool.rows[position]), code)

    def _sweep_new_rows(self, start: int) -> None:
        """Sweep many new rows, which is parallel, so that only the rest need indexing."""
        pool = self.pool
        codes = pool.codes[start:].copy()
        MetricCover(pool.X, self._groups, len(codes), False)(pool.X[start:], 0, codes)
        found = np.flatnonzero(codes != pool.codes[start:])
        for code in np.unique(codes[found]).tolist():
            positions = start + found[codes[found] == code]
            pool.prove(positions, code)
            self._joined[positions] = True
            self.clusters[code].admit(pool.X, positions)

    def _admit(self, positions: Ints, code: int, tag: int, but: Index | None = None) -> None:
        self._joined[positions] = True
        self.targets.close(self.targets.slots[positions], tag, but)
        self.clusters[code].admit(self.pool.X, positions)
        self._unflooded.add(code)

    def _flood(self, code: int) -> None:
        pool, cluster = self.pool, self.clusters[code]
        index = self.targets.index(cluster.metric)
        while len(sources := cluster.sources(pool.X)):
            slots = index.remove_within(pool.X.take(sources, axis=0), code, cluster.reach)
            if len(slots):
                positions = self.targets.positions[slots]
                pool.prove(positions, code)
                self._admit(positions, code, GONE, but=index)
        self._unflooded.remove(code)

    def _reached_by(self, position: int) -> int:
        """A cluster other than its own that reaches a position, after trying every member."""
        pool, point = self.pool, self.pool.X[position]
        for metric, clusters in self._groups.items():
            reach = np.full(max(self.clusters) + 2, -1.0)
            reach[list(clusters)] = [cluster.reach for cluster in clusters.values()]
            reach[pool.codes[position]] = -1.0
            near = metric.between(pool.X, point[None])[:, 0] <= reach[pool.codes]
            for code in np.unique(pool.codes[near]).tolist():
                if clusters[code].witness(pool.X, point):
                    return int(code)
        return UNLABELLED

    def _prove_missed(self, position: int) -> bool:
        """Prove a row that a truncated flood missed, if it did, and the others missed near it."""
        pool, targets = self.pool, self.targets
        if not targets.truncated:
            return False
        cell = code = int(targets.nearest[targets.slots[position]])
        likely = code != UNLABELLED and self.clusters[code].witness(pool.X, pool.X[position])
        if not likely and (code := self._reached_by(position)) == UNLABELLED:
            return False
        cluster = self.clusters[code]
        index = cluster.metric.quick_index(pool.X, cluster.members)
        index.set_reach(np.full(len(cluster.members), cluster.reach))
        others = targets.cell(cell, targets.gaps)
        found = np.union1d(others[index.reaching(pool.X.take(others, axis=0)) >= 0], [position])
        pool.prove(found, code)
        self._admit(found, code, GONE)
        self._flood(code)
        return True

    def suggest(self, count: int, pending: Ints) -> Suggestion:
        """Farthest first: it meets every cluster early, and then each one's opposite end."""
        self._catch_up()
        pool, targets = self.pool, self.targets
        if (answers := len(self._added) - self._window[0]) >= _WINDOW:
            members = sum(cluster.size for cluster in self.clusters.values())
            settled = len(self._added) >= _SETTLED * len(self.clusters)
            self._barren = settled and members - self._window[1] < _BARREN * answers
            self._window = len(self._added), members
        barren = self._barren and self._measured
        chosen = self._at_random(count, pending) if barren else self._spread_out(count, pending)
        chosen = [position for position in chosen if pool.codes[position] == UNLABELLED]
        left = pool.unlabelled if barren else int(np.count_nonzero(targets.gaps >= 0))
        fringe = bool(chosen) and self._fringe(chosen[0], left)
        return Suggestion(np.array(chosen, np.int64), fringe)

    def _spread_out(self, count: int, pending: Ints) -> list[int]:
        targets, slots = self.targets, self.targets.slots[pending]
        recent: dict[Metric, list[int]] = {}
        for position in self._added[self._measured :]:
            recent.setdefault(self.clusters[self.pool.codes[position]].metric, []).append(position)
        for metric, positions in recent.items():
            targets.note_answers(np.array(positions), metric, self._unit(metric))
        self._measured, gaps = len(self._added), targets.gaps.copy()
        for slot in slots[slots >= 0].tolist():
            np.minimum(gaps, self._distances(slot), out=gaps)
            gaps[slot] = -1.0
        choose = partial(self._choose, set(targets.nearest[slots].tolist()))
        return targets.positions[farthest_first(gaps, count, self._distances, choose)].tolist()

    def _at_random(self, count: int, pending: Ints) -> list[int]:
        """Random rows, as keeping the gaps up costs a scan of the pool for each answer.

        With the diameters known, each connected set of rows costs one question in any order.
        """
        waiting = set(pending.tolist())
        rows = (position for position in self.targets.queue(self.rng) if position not in waiting)
        return list(islice(filterfalse(self._prove_missed, rows), count))

    def _fringe(self, position: int, left: int) -> bool:
        """Whether the `left` open rows look like a known cluster's edge, and not a new cluster."""
        targets = self.targets
        code = int(targets.nearest[targets.slots[position]])
        if not self.seeded(code):
            return False
        cluster = self.clusters[code]
        if left <= _FRINGE * len(self.pool):
            return True
        # More than a few, but asking about several has not put an end to them.
        tried = cluster.answers > _FRINGE_ANSWERS and not cluster.stalled
        return tried and left < _WIDE_FRINGE * len(self.pool)

    def _choose(self, busy: set[int], gaps: Floats) -> int:
        """An askable slot, if any. `busy` holds the clusters that a question is aimed at."""
        targets = self.targets
        while gaps[slot := int(gaps.argmax())] >= 0:
            if gaps[slot] == np.inf:
                slot = int(self.rng.choice(np.flatnonzero(gaps == np.inf)))
            code = int(targets.nearest[slot])
            if code != UNLABELLED and code not in busy and self.clusters[code].needs_seed:
                # A random row of its cell most likely lies where the cluster is dense.
                slot = targets.slots[self.rng.choice(targets.cell(code, gaps))]
            position = int(targets.positions[slot])
            if self.pool.asked[position]:  # "Don't know" is the one answer that is never added.
                gaps[slot] = targets.gaps[slot] = -1.0
            elif self._prove_missed(position):
                gaps[targets.gaps < 0] = -1.0
            else:
                busy.add(code)
                break
        return slot

    def _distances(self, slot: int) -> Floats:
        """From a row to every slot, in the metric of the cluster that it is likely to be in."""
        code = int(self.targets.nearest[slot])
        metric = self.metrics.distinct[0] if code == UNLABELLED else self.clusters[code].metric
        return self.targets.distances(self.targets.positions[slot], metric, self._unit(metric))

    def _unit(self, metric: Metric) -> float:
        """The extent of the data under a metric, by which distances under several compare."""
        if self.metrics.by_label and metric not in self._units:
            X = self.pool.X
            extent = metric.between(X[:1], X[:: 1 + len(X) // _SAMPLE]).max()
            self._units[metric] = float(extent) if 0 < extent < np.inf else 1.0
        return self._units.get(metric, 1.0)

    def likeliest(self, point: Floats) -> Sequence[int]:
        self._catch_up()
        share = _LEAST_SAMPLE + _SAMPLE // max(len(self.clusters), 1)
        scores: list[tuple[float, int]] = []
        for metric, clusters in self._groups.items():
            parts = [cluster.sample(share) for cluster in clusters.values()]
            lengths = metric.from_rows(self.pool.X, np.concatenate(parts), point[None])[:, 0]
            least = np.minimum.reduceat(lengths, np.cumsum([0, *map(len, parts[:-1])]))
            scores += zip((least / self._unit(metric)).tolist(), clusters, strict=True)
        return [code for _, code in sorted(scores)]

    def cover(self, rows: int, hold_back: bool) -> Cover:
        self._catch_up()
        return MetricCover(self.pool.X, self._groups, rows, hold_back)

    def justify(self, row: int, point: Floats, code: int, earlier: Ints) -> Step | None:
        pool, cluster = self.pool, self.clusters[code]
        if not len(earlier):
            return None
        pairs = np.array(cluster.widenings)
        usable = pairs[np.isin(pairs, earlier).all(axis=1)].tolist()
        a, b = usable[-1] if usable else (int(earlier[0]),) * 2
        width = cluster.span(pool.X, a, b)
        witness = cluster.witness(pool.X, point, earlier, width)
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
