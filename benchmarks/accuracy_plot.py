"""Draw the excess against ε, beside the peers, from cells that accuracy.py saved.

python benchmarks/accuracy_plot.py FOLDER CELLS.csv... > docs/accuracy.svg
"""

import sys

import pandas as pd

from accuracy_tables import excess, geometric_mean, read_peers
from veilcluster.report.axes import Axis

LEFT, RIGHT, TOP, BOTTOM = 64, 470, 16, 356
LABEL_HEIGHT = 14
GREY = "#666"
LINES = {
    "diffprivlib": ("diffprivlib", GREY),
    "sulloyd": ("SuLloyd", GREY),
    "google_lsh": ("Google LSH", GREY),
    "dpm": ("DPM", GREY),
    "fastlloyd": ("FastLloyd", GREY),
    "groups-3": ("groups, 3 parties", "#0072b2"),
    "joint-10": ("joint, 10 parties", "#007a5a"),
    "groups-1": ("groups, 1 party", "#c25400"),
}


def text(x, y, words, anchor="middle", colour="#222"):
    return f'<text x="{x}" y="{y:.1f}" text-anchor="{anchor}" fill="{colour}">{words}</text>'


def drawing(excesses):
    """`excesses` has a row for each ε and a column for each method."""
    ends = excesses.min(axis=None) / 1.2, excesses.max(axis=None) * 1.2
    ticks = tuple(tick for tick in (0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5) if ends[0] < tick < ends[1])
    across = Axis("ε", (0.095, 1.05), (LEFT, RIGHT), tuple(excesses.index), log=True)
    upward = Axis("Excess cost over plain K-means", ends, (BOTTOM, TOP), ticks, log=True)
    yield '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 590 400" font-family="sans-serif"'
    yield ' font-size="12"><title>Excess cost against ε</title>'
    yield '<rect width="590" height="400" fill="white"/>'
    for y, tick in upward.marks:
        yield f'<path d="M{LEFT} {y}H{RIGHT}" stroke="#e4e4e4"/>'
        yield text(LEFT - 6, y + 4, tick, "end")
    for x, tick in across.marks:
        yield text(x, BOTTOM + 18, tick)
    yield text((LEFT + RIGHT) / 2, BOTTOM + 36, across.label)
    yield f'<g transform="rotate(-90)">{text(-(TOP + BOTTOM) / 2, 18, upward.label)}</g>'
    label_y = 0
    for method in excesses.iloc[-1].sort_values(ascending=False).index:
        (name, colour), heights = LINES[method], upward.at(excesses[method])
        points = " ".join(map("{},{}".format, across.at(excesses.index), heights))
        width = 1.2 if colour == GREY else 2.5
        yield f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="{width}"/>'
        label_y = max(heights[-1] + 4, label_y + LABEL_HEIGHT)
        yield text(RIGHT, label_y, name, "start", colour)
    yield "</svg>"


def main(folder, *saved):
    ours = pd.concat(map(pd.read_csv, saved)).rename(columns={"setting": "peer"})
    cells = pd.concat([read_peers(folder), ours], ignore_index=True)
    cells["excess"] = excess(cells.cost, cells.plain_cost)
    print(*drawing(cells.pivot_table("excess", "epsilon", "peer", geometric_mean)), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
