"""Make a loaded process cheap to fork. Otherwise that is a sixth of each restart."""

import ctypes
import gc
from pathlib import Path

HUGE_PAGE = 2**21
COLLAPSE = 25  # an advice of madvise; a kernel that lacks it refuses, and nothing is lost


def settle_memory():
    gc.freeze()  # or each fork's first collection copies every page
    madvise = ctypes.CDLL(None).madvise
    madvise.argtypes = ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int
    for line in Path("/proc/self/maps").read_text().splitlines():
        span, mode, _, _, inode, *_ = line.split()
        if (mode, inode) == ("rw-p", "0"):
            start, end = (int(edge, 16) for edge in span.split("-"))
            for page in range(start + -start % HUGE_PAGE, end - HUGE_PAGE + 1, HUGE_PAGE):
                madvise(page, HUGE_PAGE, COLLAPSE)
