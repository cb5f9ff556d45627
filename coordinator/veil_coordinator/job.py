"""The coordinator's part in one study. Its state follows from the envelopes that it has handled."""

from collections import Counter

import numpy as np

from veil_coordinator.clustering import cluster
from veil_coordinator.engine import Engine
from veil_core.envelopes import COORDINATOR, Envelope
from veil_core.errors import ProtocolError
from veil_core.job_messages import (
    CLUSTER,
    FINISH,
    POINTS,
    Closing,
    ClusterRequest,
    Clusters,
    Done,
    Points,
    Summary,
)
from veil_core.study import Study
from veil_core.wire import Message, parse

SAMPLE_POINTS = 30_000
MOST_GROUP_NUMBERS = 2**22  # from one party; a site's gate releases no more sums at once


class Job:
    def __init__(self, study: Study, engine: Engine) -> None:
        self.summary: Summary | None = None
        self._study = study
        self._engine = engine
        self._shards = engine.shards()
        self._sample = _Sample(np.random.default_rng(study.seed))
        self._parts: Counter[str] = Counter()
        self._points: Counter[str] = Counter()
        self._clusters: Clusters | None = None

    def handle(self, envelope: Envelope) -> list[Envelope]:
        sender, step = envelope.sender, envelope.step
        uploading = self._clusters is None
        reply: Message
        if uploading and step == f"{POINTS}/{self._parts[sender]}":
            self._take(sender, parse(Points, envelope.body))
            return []
        if uploading and (sender, step) == (self._study.lead, CLUSTER):
            reply = self._clusters = self._cluster(parse(ClusterRequest, envelope.body))
        elif self._clusters and (sender, step) == (self._study.lead, FINISH):
            reply = self._finish(parse(Closing, envelope.body), self._clusters)
        else:
            raise ProtocolError(f"`{sender}` sent a step out of order")
        return [Envelope(COORDINATOR, sender, step, reply.to_bytes())]

    def close(self) -> None:
        """Free the workers' memory."""
        self._shards.clear()

    def _take(self, sender: str, part: Points) -> None:
        count, width = part.points.shape
        if not count or not 0 < width <= self._study.encoding.width:
            raise ProtocolError(f"`{sender}` sent points that do not fit the study")
        if self._sample.width not in (None, width):
            raise ProtocolError(f"`{sender}` sent points in another basis than the others")
        if part.weights is not None and (len(part.weights) != count or part.weights.min() <= 0):
            raise ProtocolError(f"`{sender}` did not send a positive weight for each point")
        privacy = self._study.privacy
        most = privacy.most_rows if privacy.masking == "rows" else MOST_GROUP_NUMBERS // width
        if self._points[sender] + count > most:
            raise ProtocolError(f"`{sender}` sent more points than the study allows")
        self._shards.add(part.points, part.weights)
        self._sample.add(part)
        self._parts[sender] += 1
        self._points[sender] += count

    def _cluster(self, request: ClusterRequest) -> Clusters:
        if not self._parts or Counter(request.parts) != self._parts:
            raise ProtocolError("an upload is incomplete, so nothing was clustered")
        try:
            return cluster(self._study, self._engine, self._shards, self._sample.points())
        finally:
            self.close()

    def _finish(self, closing: Closing, clusters: Clusters) -> Done:
        if closing.k not in self._study.clustering.ks:
            raise ProtocolError("the lead chose a k outside the study's range")
        self.summary = Summary(
            closing=closing,
            clusters=clusters,
            sample=self._sample.points(),
            points_by_party=dict(self._points),
        )
        return Done()


class _Sample:
    """A uniform sample of all parts so far: the points with the lowest random tickets."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.width: int | None = None
        self._rng = rng
        self._kept = np.empty((0, 0))  # a ticket, a weight, then the point

    def add(self, part: Points) -> None:
        count, self.width = part.points.shape
        tickets = self._rng.random(size=(int(count),))
        weights = np.ones(count) if part.weights is None else part.weights
        lowest = np.argpartition(tickets, min(count, SAMPLE_POINTS) - 1)[:SAMPLE_POINTS]
        new = np.column_stack([tickets[lowest], weights[lowest], part.points[lowest]])
        both = np.vstack([self._kept.reshape(-1, new.shape[1]), new])
        self._kept = both[np.argsort(both[:, 0])[:SAMPLE_POINTS]]

    def points(self) -> Points:
        return Points(points=self._kept[:, 2:], weights=self._kept[:, 1])
