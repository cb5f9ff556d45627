"""The plain engines beside scikit-learn, faiss, MiniSom and xpysom. `speed.py` runs these."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass

import numpy as np
from sklearn import cluster

from veilcluster import SOM, KMeans

STEPS = 20
COST_TOLERANCE = 0.001
# Rows, columns, k and the speed-up sought.
KMEANS_CASES = [
    (1_000_000, 4, 8, 3),
    (1_000_000, 8, 16, 3),
    (1_000_000, 16, 32, 3),
    (1_000_000, 32, 64, 2),
    (1_000_000, 64, 256, 2),
    (200_000, 128, 64, 1),
    (100_000, 512, 256, 1),
]
# The blobs' centres lie this many noise deviations from the origin, whatever the number of columns.
# With a fixed spread in each column they would stop overlapping as columns are added.
BLOB_RADIUS = 4


@dataclass(frozen=True)
class Race:
    """One piece of work, ours against a peer's, and whether the results agree."""

    work: str
    peer: str
    seconds: float
    peer_seconds: float
    target: float
    agrees: bool
    evidence: str

    @property
    def speed_up(self):
        return self.peer_seconds / self.seconds

    def __str__(self):
        verdict = (
            "WRONG" if not self.agrees else "met" if self.speed_up >= self.target else "missed"
        )
        return (
            f"{self.work:<36} {self.seconds:7.3f} s  {self.peer:<12} {self.peer_seconds:7.3f} s "
            f"{self.speed_up:7.2f}× of {self.target}×: {verdict}; {self.evidence}"
        )


def blobs(count, columns, k, dtype=np.float32):
    """Overlapping Gaussian blobs, three for each cluster sought."""
    rng = np.random.default_rng(0)
    centres = rng.normal(scale=BLOB_RADIUS / columns**0.5, size=(3 * k, columns)).astype(dtype)
    rows = rng.standard_normal((count, columns), dtype)
    rows += centres[rng.integers(len(centres), size=count)]
    return rows


def take_turns(contenders, rounds):
    """Each contender's best time and last result, by name."""
    seconds, results = dict.fromkeys(contenders, np.inf), {}
    for _ in range(rounds):
        for name, run in contenders.items():
            time.sleep(0.2)  # lets the last contender's threads stop spinning
            began = time.perf_counter()
            results[name] = run()
            seconds[name] = min(seconds[name], time.perf_counter() - began)
    return seconds, results


def exact_cost(rows, centres):
    """In float64 and by none of the contenders, so that all are judged alike."""
    origin = centres.mean(axis=0, dtype=np.float64)
    centres, cost = centres - origin, 0.0
    for batch in np.array_split(rows, len(rows) // 10_000 + 1):
        batch = batch - origin
        cost += ((centres**2).sum(axis=1) - 2 * batch @ centres.T).min(axis=1).sum()
        cost += (batch**2).sum()
    return cost


def race_kmeans(count, columns, k, target, offset=0, rounds=3):
    """Twenty steps from the same start. Rows with an offset are float64, which faiss lacks."""
    import faiss

    rows = blobs(count, columns, k, np.float64 if offset else np.float32) + offset
    settings = {"init": rows[:k], "max_iter": STEPS, "tol": 0}

    def with_faiss(rows):
        model = faiss.Kmeans(columns, k, niter=STEPS, max_points_per_centroid=count)
        model.train(rows, init_centroids=rows[:k])
        return model.centroids

    fits = {
        "ours": lambda rows: KMeans(k, **settings).fit(rows).cluster_centers_,
        "scikit-learn": lambda rows: cluster.KMeans(k, **settings).fit(rows).cluster_centers_,
    } | ({} if offset else {"faiss": with_faiss})
    KMeans(k, **settings | {"max_iter": 1}).fit(rows)
    contenders = {name: lambda fit=fit: fit(rows) for name, fit in fits.items()}
    seconds, centres = take_turns(contenders, rounds)
    ours = seconds.pop("ours")
    peer = min(seconds, key=seconds.get)
    gap = exact_cost(rows, centres["ours"]) / exact_cost(rows, centres[peer]) - 1
    work = f"KMeans {count:,} × {columns}, k={k}" + (", far" if offset else "")
    agrees = abs(gap) <= COST_TOLERANCE
    return Race(work, peer, ours, seconds[peer], target, agrees, f"cost {gap:+.4%}")


def kmeans_races(**timing):
    for case in KMEANS_CASES:
        yield race_kmeans(*case, **timing)
    yield race_kmeans(1_000_000, 8, 16, 3, offset=1e6, **timing)


def som_races(rounds=3):
    """A 10 × 10 map for 10 epochs. MiniSom, which takes half a minute, runs once."""
    from minisom import MiniSom
    from xpysom import XPySom

    rows = blobs(100_000, 8, 10, np.float64)

    def with_minisom():
        model = MiniSom(10, 10, 8, sigma=3, random_seed=0)
        model.pca_weights_init(rows)
        model.train_batch_offline(rows, 10)
        return model

    def with_xpysom():
        XPySom(10, 10, 8, sigma=3, random_seed=0, xp=np).train(rows, 10)

    SOM().fit(rows)
    quick = {"ours": lambda: SOM((10, 10), epochs=10).fit(rows), "xpysom": with_xpysom}
    seconds, models = take_turns(quick, rounds)
    slow_seconds, slow_models = take_turns({"MiniSom": with_minisom}, 1)
    error = models["ours"].to_minisom().quantization_error(rows)
    allowed = slow_models["MiniSom"].quantization_error(rows)
    evidence = f"quantisation error {error:.3f}, MiniSom's {allowed:.3f}"
    seconds |= slow_seconds
    for peer, target in (("MiniSom", 200), ("xpysom", 10)):
        yield Race(
            "SOM 100,000 × 8",
            peer,
            seconds["ours"],
            seconds[peer],
            target,
            error <= allowed,
            evidence,
        )


def race_predict(columns, k, dtype, rounds=3):
    rows = blobs(1_000_000, columns, k, dtype)
    peer = cluster.KMeans(k, random_state=0).fit(rows[:10_000])
    ours = KMeans(k, n_init=1).fit(rows[:10_000])
    ours.cluster_centers_ = peer.cluster_centers_
    ours.predict(rows)
    contenders = {"ours": lambda: ours.predict(rows), "peer": lambda: peer.predict(rows)}
    seconds, labels = take_turns(contenders, 3 * rounds)
    differing = np.count_nonzero(labels["ours"] != labels["peer"])
    work = f"predict 1M × {columns} {rows.dtype}, k={k}"
    agrees = differing <= 1e-5 * len(rows)  # float32 may settle a near tie either way
    evidence = f"{differing} labels differ"
    return Race(work, "scikit-learn", seconds["ours"], seconds["peer"], 2, agrees, evidence)


def predict_races(**timing):
    for columns, k in ((8, 16), (16, 10)):
        for dtype in (np.float32, np.float64):
            yield race_predict(columns, k, dtype, **timing)


def compile_seconds():
    """Processor time of a new process's first small fit: with nothing compiled, then cached."""
    script = (
        "import time, numpy as np; from veil_core.kmeans import kmeans\n"
        "rng, began = np.random.default_rng(0), time.process_time()\n"
        "kmeans(rng.random((100, 4)), 3, rng); print(time.process_time() - began)"
    )
    with tempfile.TemporaryDirectory() as cache:
        command, environment = (
            [sys.executable, "-c", script],
            os.environ | {"NUMBA_CACHE_DIR": cache},
        )
        return [float(subprocess.check_output(command, env=environment)) for _ in range(2)]
