"""Hypothesis strategies for designs and image shapes."""

import random

from hypothesis import strategies

from bitnas.space import Shape


def designs(space):
    """Uniform strings, which Hypothesis's own lists of bits are far from, and the two extremes."""

    def decode(seed):
        rng = random.Random(seed)
        bits = {name: seed if seed < 2 else rng.getrandbits(1) for name in space.bit_names}
        return space.decode(bits)

    return strategies.integers(0, 10**6).map(decode)


def shapes(largest):
    side = strategies.integers(8, largest)
    return strategies.builds(Shape, strategies.sampled_from([1, 3]), side, side)
