"""The clusters in real units, with 95% intervals for the privacy noise.

An interval covers a mean over the rows that the model puts in a cluster and that have the value. It
says nothing of sampling: these rows are the population.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import astuple, dataclass
from datetime import timedelta
from functools import cached_property

import numpy as np

from veil_core.arrays import Floats
from veil_core.columns import EPOCH, Column
from veil_core.encoding import Encoding
from veil_core.findings import Findings, Totals
from veil_core.study import Study
from veilcluster.report.rare_categories import unpulled

Z = 1.959964
# How far shrinkage and filled-in values may leave a centre or a size from the truth: in a
# coordinate's typical deviations, and as a share of the size.
CENTRE_BIAS = 0.25
SIZE_BIAS = 0.05
HALVINGS = 26  # of a bisection, for the seven digits of the downloads
STANDS_OUT = 0.4  # typical deviations from the overall mean


@dataclass(frozen=True)
class Estimates:
    """Where nothing was measured, the interval is the whole range."""

    value: Floats
    low: Floats
    high: Floats


@dataclass(frozen=True)
class Profile:
    """One coordinate, cluster by cluster."""

    name: str
    column: Column
    category: str | None
    by_cluster: Estimates
    overall: float
    contrast: Floats  # from the overall mean, in typical deviations; 0 where noise may explain it

    @property
    def label(self) -> str:
        return self.name if self.category is None else f"{self.name} = {self.category}"

    @property
    def measure(self) -> str:
        if self.category is not None:
            return "share"
        if self.column.kind == "ordinal":
            first, *_, last = 2 * (self.column.categories or ())
            return f"mean rank, from 1 for {first} to {self.column.high + 1:g} for {last}"
        if self.column.scale == "log":
            return "geometric mean" if self.column.low > 0 else "mean on a log scale"
        return "mean"

    def texts(self, values: Iterable[float]) -> list[str]:
        if self.column.kind == "date":
            return [str(EPOCH + timedelta(days=round(value))) for value in values]
        return [format(value, self._style) for value in values]

    @cached_property
    def _style(self) -> str:
        """Digits enough to tell the clusters apart, and no more than the noise leaves meaning."""
        if self.category is not None:
            return ".0%" if self.by_cluster.high.max() > 0.1 else ".1%"
        found = self.by_cluster
        size, span = np.abs(found.value).max(), found.high.max() - found.low.min()
        step = max(min(size / 100, span / 10 or math.inf), (found.high - found.low).min() / 8)
        decimals = max(-math.floor(math.log10(step or 1)), 0)
        return f"z,.{decimals}f" if decimals <= 6 and size < 1e9 else ".4g"


def sizes(findings: Findings) -> Estimates:
    fitted, described = np.maximum(findings.sizes, 0), findings.description
    if described is None:
        return Estimates(fitted, np.zeros(len(fitted)), np.full(len(fitted), findings.rows))
    counts, noise = described.sizes, described.size_noise
    if not findings.absent:
        # The total was counted too, and least squares shares out the difference.
        part = noise**2 / (len(counts) * noise**2 + findings.rows_noise**2)
        counts, noise = counts + part * (findings.rows - counts.sum()), noise * math.sqrt(1 - part)
    doubt = np.hypot(findings.size_noise, SIZE_BIAS * findings.rows / len(fitted))
    low, high = np.maximum(counts - Z * noise, 0), np.maximum(counts + Z * noise, 0)
    value = np.maximum(_blend(fitted, doubt, counts, noise), 1e-9)
    if not findings.absent:
        value *= findings.rows / value.sum()
    return Estimates(np.clip(value, low, high), low, high)


def shares(findings: Findings) -> Floats:
    counts = np.maximum(sizes(findings).value, 1e-9)
    return np.asarray(counts / counts.sum())


def feature_profiles(findings: Findings) -> list[Profile]:
    model, encoding = findings.model, findings.model.encoding
    deviation = findings.spread / math.sqrt(len(encoding.columns)) / model.scales
    if (described := findings.description) is None:
        low, high = (np.broadcast_to(end, model.centres.shape) for end in encoding.box)
        means = Estimates(model.centres, low, high)
        overall: Floats = shares(findings) @ means.value
    else:
        doubt = np.hypot(findings.centre_noise, CENTRE_BIAS * deviation)
        pulled = astuple(_means(described.totals, encoding, doubt))
        means = _adding_up(Estimates(*(unpulled(x, model, described) for x in pulled)), encoding)
        overall = _overall(findings, described.totals, encoding, means)
    contrast = (means.value - overall) / deviation
    sure = np.abs(contrast) > STANDS_OUT * encoding.weights
    if described is None:
        sure &= np.abs(means.value - overall) > Z * findings.centre_noise
    else:
        sure &= (means.low > overall) | (means.high < overall)
    return list(_profiles(encoding, means, overall, contrast * sure))


def outcome_profiles(study: Study, findings: Findings) -> list[Profile]:
    if findings.outcomes is None:
        return []
    encoding = study.outcome_encoding
    means = _adding_up(_means(findings.outcomes, encoding, None), encoding)
    overall = _overall(findings, findings.outcomes, encoding, means)
    return list(_profiles(encoding, means, overall, np.zeros(means.value.shape)))


def hallmarks(profiles: list[Profile], cluster: int, most: int = 3) -> list[str]:
    """What sets a cluster apart, in a few words each, and each column once."""
    phrases: dict[str, str] = {}
    for profile in sorted(profiles, key=lambda profile: -abs(profile.contrast[cluster])):
        if not profile.contrast[cluster] or len(phrases) == most:
            break
        words = ("higher", "lower") if profile.category is None else ("more often", "less often")
        words = ("later", "earlier") if profile.column.kind == "date" else words
        word = words[0] if profile.contrast[cluster] > 0 else words[1]
        phrases.setdefault(profile.name, f"{word} {profile.label}")
    return list(phrases.values())


def in_real_units(encoding: Encoding, encoded: Floats) -> Floats:
    ordinal = np.array([column.kind == "ordinal" for column in encoding.columns.values()])
    return np.asarray(encoding.decode(encoded) + ordinal[encoding.owners])  # ranks start at 1


def _coordinates(encoding: Encoding) -> Iterator[tuple[str, str | None]]:
    """For each coordinate, its column and the category whose share it is, if any."""
    for name, column in encoding.columns.items():
        categories = [str(category) for category in column.categories or ()]
        if column.kind in ("binary", "categorical"):
            yield from ((name, c) for c in categories[1 if column.kind == "binary" else 0 :])
        else:
            yield name, None


def _profiles(
    encoding: Encoding, means: Estimates, overall: Floats, contrast: Floats
) -> Iterator[Profile]:
    value, low, high, total = (
        in_real_units(encoding, part) for part in (means.value, means.low, means.high, overall)
    )
    for j, (name, category) in enumerate(_coordinates(encoding)):
        found = Estimates(value[:, j], low[:, j], high[:, j])
        yield Profile(name, encoding.columns[name], category, found, total[j], contrast[:, j])


def _means(totals: Totals, encoding: Encoding, doubt: Floats | None) -> Estimates:
    """Fieller's interval for a ratio of two Gaussians. `doubt` is the error of the guesses."""
    sums, counts = totals.sums, totals.counts[:, encoding.owners]
    count_noise = totals.count_noise[encoding.owners]
    firm = counts > Z * count_noise  # otherwise the cluster may have no values at all
    room = np.where(firm, counts**2 - (Z * count_noise) ** 2, 1)
    middle = totals.guesses + sums * counts / room
    reach = Z * np.sqrt(room * totals.sum_noise**2 + (sums * count_noise) ** 2) / room
    low = np.clip(np.where(firm, middle - reach, -np.inf), *encoding.box)
    high = np.clip(np.where(firm, middle + reach, np.inf), *encoding.box)
    counts = np.maximum(counts, count_noise)
    value: Floats = totals.guesses + sums / counts
    if doubt is not None:
        value = _blend(totals.guesses, doubt, value, totals.sum_noise / counts)
    return Estimates(np.clip(value, low, high), low, high)


def _adding_up(means: Estimates, encoding: Encoding) -> Estimates:
    """Move a column's shares alike, as far as their intervals allow, until they make 100%."""
    value = means.value.copy()
    for name, span in encoding.spans.items():
        if encoding.columns[name].kind == "categorical":
            whole, shift = encoding.box[1][span.start], np.zeros((len(value), 1))
            for step in whole / 2.0 ** np.arange(1, HALVINGS):
                moved = np.clip(value[:, span] + shift, means.low[:, span], means.high[:, span])
                shift += step * np.sign(whole - moved.sum(axis=1, keepdims=True))
            value[:, span] = moved
    return Estimates(value, means.low, means.high)


def _overall(findings: Findings, totals: Totals, encoding: Encoding, means: Estimates) -> Floats:
    """The mean of all rows that have a value: a cluster that often lacks it counts for less.

    Counts that differ from the clusters' shares only by their noise are drawn back to those.
    """
    even = np.outer(shares(findings), np.maximum(totals.counts.sum(axis=0), 1))
    uneven = totals.counts - even
    # The mean of a chi-square, and two deviations.
    by_chance = (len(even) + math.sqrt(8 * len(even))) * totals.count_noise**2
    trust = np.maximum(1 - by_chance / np.maximum((uneven**2).sum(axis=0), 1e-9), 0)
    counts = np.maximum(even + trust * uneven, 1e-9)[:, encoding.owners]
    return np.asarray(np.average(means.value, axis=0, weights=counts))


def _blend(first: Floats, first_error: Floats, second: Floats, error: Floats | float) -> Floats:
    return np.asarray(first + (second - first) * first_error**2 / (first_error**2 + error**2))
