"""The tables on which accuracy is measured, and the measure."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from veil_core.kernel import nearest
from veil_core.kmeans import kmeans
from veilcluster import PrivateKMeans

# No constant was chosen by looking at these.
HELD_OUT = ("htru2", "pendigits", "s1", "segment", "wine")
FLOOR = 0.01


@dataclass(frozen=True)
class Table:
    name: str
    rows: np.ndarray  # each column from -1 to 1
    k: int

    @cached_property
    def plain_centres(self):
        return kmeans(self.rows, self.k, np.random.default_rng(0), restarts=30).centres

    @cached_property
    def plain_labels(self):
        return nearest(self.rows, self.plain_centres)

    @cached_property
    def plain_cost(self):
        return self.cost(self.plain_centres)

    def cost(self, centres):
        return float(((self.rows - centres[nearest(self.rows, centres)]) ** 2).sum(axis=1).mean())

    def dealt(self, parties):
        return np.random.default_rng().permutation(len(self.rows)) % parties

    def private_centres(self, party=None, bounds=(-1, 1), **settings):
        party = self.dealt(3) if party is None else party
        model = PrivateKMeans(self.k, bounds=bounds, **settings).fit(self.rows, party=party)
        return model.cluster_centers_


def read_peers(folder):
    return pd.read_csv(Path(folder) / "accuracy" / "peers.csv")


def read_tables(folder, names=None):
    tables = {}
    for name, k in read_peers(folder).groupby("dataset").k.first().items():
        if not names or name in names:
            frame = pd.read_csv(Path(folder) / "data" / "clusters" / f"{name}.csv")
            tables[name] = Table(name, scaled(frame.drop(columns="label").to_numpy(float)), int(k))
    return tables


def scaled(values):
    spans = np.maximum(np.ptp(values, axis=0), 1e-12)
    return np.ascontiguousarray(2 * (values - values.min(axis=0)) / spans - 1)


def excess(cost, plain_cost):
    return np.maximum(cost / plain_cost - 1, 0) + FLOOR


def geometric_mean(values):
    return float(np.exp(np.log(np.asarray(values, float)).mean()))
