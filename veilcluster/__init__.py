"""Cluster several organisations' tables under differential privacy, without pooling them."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from veilcluster.estimators.plain import SOM, KMeans
    from veilcluster.estimators.private import PrivateKMeans, PrivateSOM

__all__ = ["SOM", "KMeans", "PrivateKMeans", "PrivateSOM"]


def __getattr__(name: str) -> object:
    # Imported on first use: the command line should not wait for scikit-learn.
    if name not in __all__:
        raise AttributeError(f"module 'veilcluster' has no attribute {name!r}")
    module = "private" if name.startswith("Private") else "plain"
    return getattr(import_module(f"veilcluster.estimators.{module}"), name)
