"""Scenes on which a plain method takes quadratic time. Ten times `size` is ten times the input."""

from functools import partial

import numpy as np


def circle(count, radius):
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return np.column_stack([np.cos(angles), np.sin(angles)]) * radius


def holes(library, size, jagged=0.0, **options):
    rng = np.random.default_rng(0)
    outer = circle(20 * size, 10_000 * rng.uniform(1 - jagged, 1, (20 * size, 1)))
    parts = [outer, *(circle(6, 1) + rng.uniform(-5000, 5000, (size, 1, 2)))]
    return partial(library.merge_multi_segment, parts, **options)


def clumps(library, size):
    centres = np.random.default_rng(0).uniform(0, 1000, (size, 1, 2))
    centres[::2] += 1e6
    return partial(library.merge_multi_segment, list(circle(6, 1) + centres), shortest_seams=True)


def noise(name, library, size):
    mask = np.random.default_rng(0).random((round(size**0.5),) * 2) < 0.9
    return partial(getattr(library, name), mask)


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


def simplify(outline, library, size, **options):
    return partial(library.approximate_polygon, outline(size), 0.5, **options)


CLIFFS = {
    "Orient an outline with many holes": (partial(holes, orient=True), 5000),
    "Orient a jagged outline with many holes": (partial(holes, jagged=0.2, orient=True), 5000),
    "Shortest seams, an outline with many holes": (partial(holes, shortest_seams=True), 5000),
    "Shortest seams, two distant clumps": (clumps, 5000),
    "Find holes in a noisy mask": (partial(noise, "contains_holes"), 2000**2),
    "Trace a noisy mask": (partial(noise, "mask_to_polygons"), 2000**2),
    "Simplify a widening zigzag": (partial(simplify, zigzag), 30_000),
    "Simplify a spiral": (partial(simplify, spiral), 30_000),
    "Simplify a zigzag to its budget": (partial(simplify, zigzag, epsilon_step=None), 30_000),
    "Simplify and keep the topology": (partial(simplify, coast, preserve_topology=True), 100_000),
    "Keep the topology of spikes": (partial(simplify, star, preserve_topology=True), 100_000),
}
