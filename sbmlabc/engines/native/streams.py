"""A random stream for each lane: Blackman and Vigna's xoshiro256++."""

from math import pi

import numpy as np

from ...codegen.elementary import log, wave
from ...codegen.expr import Expr, apply
from ...codegen.program import Program

WORDS = 4


def new_seeds(rng: np.random.Generator, n: int) -> np.ndarray:
    """Return the states (n, WORDS) of so many streams, as the bits of doubles."""
    return rng.integers(2**64, size=(n, WORDS), dtype=np.uint64).view(float)


class Streams:
    def __init__(self, p: Program) -> None:
        self.state = p.array(WORDS)

    def uniforms(self, n: int, advance: Expr) -> list[Expr]:
        """Return n numbers between 0 and 1, neither included. Only some lanes use them up."""
        a, b, c, d = (self.state[i] for i in range(WORDS))
        found = []
        for _ in range(n):
            bits = apply("bits_add", _rotate(apply("bits_add", a, d), 23), a)
            found.append(apply("bits_or", apply("bits_lshr", bits, 12), 1.0) - (1 - 2**-53))
            shifted, c, d = apply("bits_shl", b, 17), _xor(c, a), _xor(d, b)
            a, b, c, d = _xor(a, d), _xor(b, c), _xor(c, shifted), _rotate(d, 45)
        for i, word in enumerate((a, b, c, d)):
            self.state.update(advance, word, i)
        return found

    def normal_pair(self, advance: Expr) -> tuple[Expr, Expr]:
        u, v = self.uniforms(2, advance)
        radius, angle = apply("sqrt", -2 * log(u)), 2 * pi * v
        return radius * wave("cos", angle), radius * wave("sin", angle)


def _xor(x: Expr, y: Expr) -> Expr:
    return apply("bits_xor", x, y)


def _rotate(x: Expr, count: int) -> Expr:
    return apply("bits_or", apply("bits_shl", x, count), apply("bits_lshr", x, 64 - count))
