"""Ending a Ray node's two agents with the node.

When a node dies abruptly, they try for a minute to report that to the head, which may be dead too.
Meanwhile they hold the ports that the node needs to start again.
"""

import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_AGENT = re.compile(r"^ray::\w+Agent|agent(.main)?\.py")  # once it has named itself, and before
_REAPER = """
import contextlib, os, sys
for pid in sys.stdin.read().split():
    with contextlib.suppress(OSError):
        os.kill(int(pid), 9)
"""


@contextmanager
def agent_reaper() -> Iterator[Callable[[], None]]:
    """Yield a function to call once the node runs. Its agents end with the block or the process."""
    command = [sys.executable, "-I", "-S", "-c", _REAPER]
    with subprocess.Popen(command, stdin=subprocess.PIPE, text=True, process_group=0) as reaper:
        yield lambda: print(*_agents(), file=reaper.stdin, flush=True)


def _agents() -> Iterator[int]:
    import psutil  # type: ignore[import-untyped]  # Ray brings it

    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if child.name() != "raylet" and _AGENT.search(" ".join(child.cmdline())):
                yield child.pid
