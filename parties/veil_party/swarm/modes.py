"""Which columns a mode covers, and how the study's links tie them together."""

from collections.abc import Collection

import numpy as np

from veil_core.arrays import Bools
from veil_core.study import MODE_TAGS, Mode, Study

# For `mode = "auto"`: information alone comes first, as published, and then the other narrow ones.
PREFERENCE: tuple[Mode, ...] = ("IDP", "DDP", "KDP", "DIDP", "IKDP", "DIKDP")


def covered(study: Study, mode: Mode) -> Bools:
    """The features that the swarm may keep in this mode. Clear columns are not its to choose."""
    return np.array(
        [
            name not in study.clear_columns
            and (mode == study.swarm.mode or column.public or column.tag in MODE_TAGS[mode])
            for name, column in study.features.items()
        ]
    )


def bundles(study: Study, allowed: Bools) -> Bools:
    """A row for each set of allowed features that links join, directly or through others."""
    bundle = np.arange(len(allowed))
    for link in study.swarm.links:
        joined = np.isin(bundle, bundle[np.isin(list(study.features), link)])
        bundle[joined] = joined.argmax()
    return np.asarray((bundle == np.unique(bundle[allowed])[:, None]) & allowed)


def links_outside(study: Study, kept: Collection[str], allowed: Bools) -> bool:
    """Whether a kept column is linked to one that the mode leaves out."""
    names = np.array(list(study.features))
    outside = set(names[~allowed]) - set(study.clear_columns)
    return any(set(link) & set(kept) and set(link) & outside for link in study.swarm.links)
