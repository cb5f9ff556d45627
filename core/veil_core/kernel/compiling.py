"""How the kernel's functions are compiled.

numba's cache notices edits only to the file of the cached function itself. After changing code
that other files compile in, delete `__pycache__` in this folder.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {
    "cache": True,
    "nogil": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


def compiled(function: F) -> F:
    return cast(F, njit(**_OPTIONS)(function))


def compiled_sums(function: F) -> F:
    """As `compiled`, but free to reorder additions, which lets LLVM vectorise a sum."""
    return cast(F, njit(fastmath={"reassoc"}, **_OPTIONS)(function))


def inlined(function: F) -> F:
    return cast(F, njit(inline="always")(function))
