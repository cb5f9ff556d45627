"""Charts as inline SVG. No meaning rests on colour alone: series also differ in shape or label."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from veil_core.arrays import Floats, Ints
from veilcluster.report.axes import BOTTOM, LEFT, RIGHT, TOP, WIDTH, Range, across, upward
from veilcluster.report.page import render

HEIGHT = 290
MOST_MARKERS = 25
BAR_HEIGHT = 24
SHADES = np.array([(247, 251, 255), (107, 174, 214), (8, 48, 107)])  # light to dark prints in grey


@dataclass(frozen=True)
class Series:
    """A line, with a band around it if `low` and `high` are given."""

    name: str
    x: ArrayLike
    y: ArrayLike
    low: ArrayLike | None = None
    high: ArrayLike | None = None


def line_chart(
    series: Sequence[Series],
    x_label: str,
    y_label: str,
    *,
    log_x: bool = False,
    log_y: bool = False,
    y_range: Range | None = None,
    mark: tuple[float, str] | None = None,
) -> Markup:
    """`mark` is an x and its label, for an upright rule. Points without a value are left out."""
    heights = [part for s in series for part in (s.y, s.low, s.high) if part is not None]
    x = across(x_label, np.concatenate([s.x for s in series]), log_x)
    y = upward(y_label, y_range or np.concatenate(heights), HEIGHT, log_y)

    def path(xs: ArrayLike, ys: ArrayLike | None) -> list[list[float]]:
        points = np.empty((0, 2)) if ys is None else np.column_stack([x.at(xs), y.at(ys)])
        return list(points[~np.isnan(points).any(axis=1)].tolist())

    lines = [(s.name, path(s.x, s.y), path(s.x, s.low) + path(s.x, s.high)[::-1]) for s in series]
    return _draw("lines", HEIGHT, x=x, y=y, lines=lines, mark=mark, most_markers=MOST_MARKERS)


def bar_chart(
    values: Mapping[str, float], label: str, intervals: Mapping[str, Range] | None = None
) -> Markup:
    """A level bar for each name, with a whisker for each of `intervals`."""
    intervals = intervals or {}
    left = 16 + 6.5 * min(max(map(len, values), default=0), 26)
    ends = [0, *values.values(), *(end for pair in intervals.values() for end in pair)]
    height = TOP + BAR_HEIGHT * len(values) + BOTTOM
    bars = [
        (name, TOP + BAR_HEIGHT * (place + 0.5), value, intervals.get(name))
        for place, (name, value) in enumerate(values.items())
    ]
    return _draw("bars", height, x=across(label, ends, left=left), bars=bars)


def cluster_chart(points: Floats, weights: Floats, clusters: Ints, centres: Floats) -> Markup:
    """Points on their first two components, with area for weight, and the centres' numbers."""
    points, centres = (np.pad(part[:, :2], ((0, 0), (0, 1)))[:, :2] for part in (points, centres))
    height = 380
    room = np.array([WIDTH - LEFT - RIGHT, height - TOP - BOTTOM])
    bulk = np.quantile(points, [0.002, 0.998], axis=0, method="nearest")
    low, high = np.vstack([bulk, centres]).min(axis=0), np.vstack([bulk, centres]).max(axis=0)
    reach = 0.55 * room * max(((high - low) / room).max(), 1e-12)  # one scale for both axes
    ends = np.array([(low + high) / 2 - reach, (low + high) / 2 + reach])
    x, y = across("Component 1", ends[:, 0]), upward("Component 2", ends[:, 1], height)
    radii = np.clip(62 * np.sqrt(weights / weights.sum()), 1.6, 18).round(1)
    dots = np.column_stack([x.at(points[:, 0]), y.at(points[:, 1]), radii])
    groups = [dots[clusters == cluster].tolist() for cluster in range(len(centres))]
    places = np.column_stack([x.at(centres[:, 0]), y.at(centres[:, 1])]).tolist()
    return _draw("clusters", height, x=x, y=y, groups=groups, centres=places)


def shaded_map(values: Floats, regions: Ints, name: str, ends: tuple[str, str]) -> Markup:
    """A grid from light to dark, with the borders of `regions`. `ends` label the scale."""
    positions = (values - values.min()) / (np.ptp(values) or 1) * (len(SHADES) - 1)
    channels = [np.interp(positions.ravel(), range(len(SHADES)), part) for part in SHADES.T]
    fills = ["#" + bytes(shade).hex() for shade in np.column_stack(channels).astype(np.uint8)]
    cells: dict[str, str] = {}
    for (row, column), fill in zip(np.ndindex(values.shape), fills, strict=True):
        cells[fill] = cells.get(fill, "") + f"M{column} {row}h1v1h-1z"
    return render(
        "charts/shaded_map.html",
        name=name,
        shape=values.shape,
        cells=cells,
        borders=_borders(regions),
        ends=ends,
        shades=", ".join(f"rgb({r} {g} {b})" for r, g, b in SHADES),
    )


def region_map(regions: Ints, name: str) -> Markup:
    """A grid whose cells show the colour and the number of their region."""
    cells = [(row, column, int(region)) for (row, column), region in np.ndenumerate(regions)]
    borders = _borders(regions)
    return render(
        "charts/region_map.html", name=name, shape=regions.shape, cells=cells, borders=borders
    )


def _borders(regions: Ints) -> str:
    upright = (f"M{c + 1} {r}v1" for r, c in np.argwhere(np.diff(regions, axis=1)))
    level = (f"M{c} {r + 1}h1" for r, c in np.argwhere(np.diff(regions, axis=0)))
    return "".join([*upright, *level])


def _draw(chart: str, height: float, **values: object) -> Markup:
    frame = {"width": WIDTH, "height": height, "top": TOP, "floor": height - BOTTOM, "y": None}
    return render(f"charts/{chart}.html", **frame | values)
