"""Exact discrete Laplace draws from a stream of random bytes, in integers alone.

These are algorithms 1 and 2 of Canonne, Kamath and Steinke (2020). Each function takes the place
`at` which to read, and returns the next place beside its result. A result means nothing once that
place has reached the end of the stream.
"""

from numba import njit

from veil_core.arrays import Ints

LARGEST_SCALE = 2**44  # keeps every product below inside 64 bits


@njit(cache=True, nogil=True)
def fill(draws: Ints, scale: int, stream: Ints) -> tuple[int, int]:
    """Write draws with probability ∝ exp(-|x| / scale). Returns their count, and the bytes used.

    A draw that the stream cuts short must be taken up again from the same bytes. Dropping them
    would favour draws that need few bytes, which are the small ones.
    """
    bits = 0
    while (scale - 1) >> bits:
        bits += 1
    count = used = 0
    while count < len(draws):
        remainder, at = _uniform_bits(bits + 1, stream, used)
        negative, remainder = remainder & 1, remainder >> 1
        accepted, size = remainder < scale, remainder
        if accepted:
            accepted, at = _exp_coin(remainder, scale, stream, at)
        again = accepted
        while again:
            again, at = _exp_coin(1, 1, stream, at)
            size += again * scale
        if at >= len(stream):
            break
        used = at
        if accepted and not (negative and size == 0):  # zero must not count twice
            draws[count] = (1 - 2 * negative) * size
            count += 1
    return count, used


@njit(cache=True, nogil=True, inline="always")
def _uniform_bits(bits: int, stream: Ints, at: int) -> tuple[int, int]:
    number, end = 0, min(at + (bits + 7) // 8, len(stream))
    for place in range(at, end):
        number = number << 8 | stream[place]
    return number & ((1 << bits) - 1), end


@njit(cache=True, nogil=True, inline="always")
def _exp_coin(above: int, below: int, stream: Ints, at: int) -> tuple[bool, int]:
    """True with probability exp(-above / below), for a fraction of at most 1."""
    tosses, heads = 0, True
    while heads:
        tosses += 1
        heads, at = _coin(above, below * tosses, stream, at)
    return tosses % 2 == 1 and at < len(stream), at


@njit(cache=True, nogil=True, inline="always")
def _coin(above: int, below: int, stream: Ints, at: int) -> tuple[bool, int]:
    """True with probability above / below: a uniform number is read until it is on one side."""
    while 0 < above < below and at < len(stream):
        above = 256 * above - stream[at] * below
        at += 1
    return above >= below, at
