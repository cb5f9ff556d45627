"""Share a pass over rows among threads.

The compiled loops release the GIL, so ordinary threads do. Unlike numba's own, they may be used
from several threads at once, and they sleep when idle.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

T = TypeVar("T")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_count() -> int:
    """The cores that this process may use, or OMP_NUM_THREADS if that is fewer."""
    cores = usable_cores()
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(int(asked), cores) if asked.isdecimal() and int(asked) else cores


def map_parts(task: Callable[[slice], T], count: int, part_size: int) -> list[T]:
    """The results of `task` for consecutive slices of `count` rows, in order.

    The slices do not depend on the number of threads, so neither does a sum of the results.
    """
    if count <= part_size:
        return [task(slice(0, count))]
    starts = range(0, count, part_size)
    waiting = iter(starts)
    results: dict[int, T] = {}

    def work() -> None:
        for start in waiting:
            results[start] = task(slice(start, min(start + part_size, count)))

    others = [_pool().submit(work) for _ in range(min(thread_count(), len(starts)) - 1)]
    try:
        work()
    finally:
        list(waiting)  # after an error or Ctrl-C, leave the others nothing more to take
        for other in others:
            if not other.cancel():
                other.result()
    return [results[start] for start in starts]


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="kernel")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # threads do not survive a fork
