"""How CatBoost hashes a category. A model holds these numbers, and none of the texts."""

from collections.abc import Iterable
from functools import reduce

import numpy as np

from butfor._core.graph.graph import Tensor

_ALL = 2**64 - 1
_K0, _K1, _K2, _K3 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F, 0xC949D7C7509E6557
_K4, _JOINER = 0x9DDFEA08EB382D69, np.uint64(0x4906BA494954CB65)


def hash_text(text: str) -> int:
    """Return the low 32 bits of CityHash64, in its first version, as a signed number."""
    return (_city(text.encode(errors="replace")) + 2**31) % 2**32 - 2**31


def combine(parts: Iterable[Tensor]) -> Tensor:
    """Hash a combination: the hashes of its categories, then its tests as 0 or 1. It broadcasts."""
    words = (part.astype(np.int64).view(np.uint64) for part in parts)
    return reduce(lambda old, new: _JOINER * (old + _JOINER * new), words, np.zeros(1, np.uint64))


def _turn(x: int, bits: int) -> int:
    x &= _ALL
    return (x >> bits | x << 64 - bits) & _ALL


def _mix(x: int) -> int:
    x &= _ALL
    return x ^ x >> 47


def _pair(low: int, high: int) -> int:
    return _mix((high ^ _mix((low ^ high) * _K4)) * _K4) * _K4 & _ALL


def _city(text: bytes) -> int:
    """Only the low 64 bits of a number count. It is cut to those before any shift to the right."""
    n = len(text)

    def word(at: int, size: int = 8) -> int:
        return int.from_bytes(text[at : at + size], "little")

    def block(at: int, a: int, b: int) -> tuple[int, int]:
        first, last = a + word(at), word(at + 24)
        total = first + word(at + 8) + word(at + 16)
        return total + last, _turn(b + first + last, 21) + _turn(total, 44) + first

    def half(at: int, start: int, last: int) -> tuple[int, int]:
        second = start + word(at + 8)
        third = second + word(at + 16)
        turned = _turn(start + last, 52) + _turn(third, 31) + _turn(start, 37) + _turn(second, 7)
        return third + last, turned

    if n == 0:
        return _K2
    if n < 4:
        return _mix((text[0] + 256 * text[n // 2]) * _K2 ^ (n + 4 * text[-1]) * _K3) * _K2
    if n <= 8:
        return _pair(n + 8 * word(0, 4), word(n - 4, 4))
    if n <= 16:
        return _pair(word(0), _turn(word(n - 8) + n, n)) ^ word(n - 8)
    if n <= 32:
        a, b, c, d = word(0) * _K1, word(8), word(n - 8) * _K2, word(n - 16) * _K0
        return _pair(_turn(a - b, 43) + _turn(c, 30) + d, a + _turn(b ^ _K3, 20) - c + n)
    if n <= 64:
        v = half(0, word(0) + (n + word(n - 16)) * _K0, word(24))
        w = half(n - 32, word(16) + word(n - 32), word(n - 8))
        return _mix(_mix((v[0] + w[1]) * _K2 + (w[0] + v[1]) * _K0) * _K0 + v[1]) * _K2
    y = word(n - 16) ^ _K1
    v, w = block(n - 64, n, y), block(n - 32, n * _K1, _K0)
    z = (word(n - 56) ^ _K0) + _mix(v[1]) * _K1
    x, y = _turn(z + word(0), 39) * _K1, _turn(y, 33) * _K1
    for at in range(0, n - 64, 64):
        x = _turn(x + y + v[0] + word(at + 16), 37) * _K1 ^ w[1]
        y = _turn(y + v[1] + word(at + 48), 42) * _K1 ^ v[0]
        z = _turn(z ^ w[0], 33)
        v, w = block(at, v[1] * _K1 & _ALL, x + w[0] & _ALL), block(at + 32, z + w[1], y)
        x, z = z, x
    return _pair(_pair(v[0], w[0]) + _mix(y) * _K1 + z, _pair(v[1], w[1]) + x)
