"""The intersection area of many pairs of quads.

A simple polygon is the signed sum of the trapezoids under its edges. So for polygons P and Q

    area(P & Q) = 1/2 * | sum over edges e of P, f of Q: s(e) * s(f) * integral |y_e - y_f| dx |

where `s` is the sign of an edge's step in x, and the integral runs over the x range that both
edges cover. Nothing is sorted or classified, so shared edges and corners are not special cases,
either winding works, and so do concave quads.
"""

from __future__ import annotations

import numpy as np

from geomkit._types import Floats

# Constants are 0-d arrays, because NumPy converts a Python float anew in every call.
ZERO, HALF = np.array(0.0), np.array(0.5)
TINY = np.array(np.finfo(np.float64).tiny)
# Rounding moves an area by less than this times the width and height that it spans.
NOISE = np.array(8 * np.finfo(np.float64).eps)
_QUARTER = np.array(0.25)
_NARROWEST = np.array(1e-100)


def intersection(p: Floats, q: Floats) -> tuple[Floats, Floats]:
    """Return the area shared by `p[k]` and `q[k]`, and a bound on its rounding error.

    Both are `(K, 6, 2)`: four corners, then the low corner and the size of their envelope.
    A pair's result does not depend on the other pairs in the call, down to the last bit.
    """
    # One block holds every large temporary: separate ones cost more in page faults than in
    # arithmetic. The pair axis is last, so that each operation runs over contiguous memory.
    count = len(p)
    memory = np.empty((108, count))
    lines = memory[:40].reshape(5, 4, 2, count)  # each (edge, p or q, pair)
    grids = memory[40:].reshape(17, 4, count)  # blocks of (edge or corner of p, edge of q, pair)
    quads = memory[84:].reshape(2, 6, 2, count)  # (x or y, corner, p or q, pair); `grids` reuses it
    quads[:, :, 0], quads[:, :, 1] = p.T, q.T
    x, y = quads[0], quads[1]

    height = y[5, 0] + y[5, 1]
    noise = np.minimum(x[5, 0], x[5, 1]) * height * NOISE

    # An origin inside the shared envelope makes map coordinates as accurate as pixels.
    origin = np.maximum(quads[:, 4:5, :1], quads[:, 4:5, 1:])
    quads[:, 4] = quads[:, 0]  # closes the rings
    quads -= origin
    x0, x1, y0, y1 = x[:4], x[1:5], y[:4], y[1:5]

    # Only those of q are read, but one contiguous pass over both is quicker in a small call.
    left, right = np.minimum(x0, x1, out=lines[0]), np.maximum(x0, x1, out=lines[1])
    run = np.subtract(x1, x0, out=lines[4])
    sign = np.sign(run, out=lines[2])
    run *= sign
    run += height * _NARROWEST + TINY  # a vertical edge has no x range; any finite slope will do
    slope = np.subtract(y1, y0, out=lines[3])
    slope *= sign
    slope /= run
    intercept = np.subtract(y0, np.multiply(slope, x0, out=run), out=run)
    slope *= HALF

    # Clamped to the x range of each edge of q, the corners of p bound the shared ranges.
    bounds = np.maximum(x[:5, :1], left[:, 1], out=grids[:5])
    np.minimum(bounds, right[:, 1], out=bounds)
    start, end = bounds[:4], bounds[1:]
    width = np.subtract(end, start, out=grids[9:13])  # has the sign s(e)
    gap = np.add(start, end, out=grids[13:])
    swing = np.subtract(slope[:, :1], slope[:, 1], out=grids[:4])  # half the difference in slope
    spare = np.subtract(intercept[:, :1], intercept[:, 1], out=grids[4:8])
    gap *= swing
    gap += spare  # y_e - y_f halfway along the shared range
    swing *= width  # how far that moves from there to either end

    # The mean of |y_e - y_f| is (reach + gap**2 / reach) / 2, with reach = max(|gap|, |swing|):
    # just |gap| if the edges do not cross, and the height of two triangles if they do.
    reach = np.maximum(np.abs(swing, out=swing), np.abs(gap, out=gap), out=swing)
    reach += TINY
    gap *= np.divide(gap, reach, out=spare)
    gap += reach
    gap *= width

    # The additions are explicit, because a `sum` rounds differently when K is 1.
    halves = np.add(gap[:2], gap[2:], out=spare[:2])
    total = halves[0] + halves[1]
    total *= sign[:, 1]
    total = total[:2] + total[2:]
    return np.abs(total[0] + total[1]) * _QUARTER, noise
