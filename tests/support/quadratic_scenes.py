"""Rings on which a plain method takes quadratic time."""

import numpy as np


def circle(count, radius):
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return np.column_stack([np.cos(angles), np.sin(angles)]) * radius


def zigzag(size):
    steps = np.arange(size)
    return np.column_stack([steps, steps * (-1.0) ** steps])


def spiral(size):
    steps = np.arange(size)
    return np.column_stack([np.cos(steps / 2), np.sin(steps / 2)]) * steps[:, None]


def coast(size):
    """A simple ring that is rough at every scale."""
    walk = np.random.default_rng(0).normal(size=size).cumsum()
    walk -= np.linspace(0, walk[-1], size)
    return circle(size, size / 6 + walk[:, None])


def star(size):
    return circle(size, size * np.random.default_rng(0).uniform(0.6, 1, (size, 1)))
