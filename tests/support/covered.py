"""What rings cover by the nonzero winding rule, worked out with shapely."""

import numpy as np
import shapely


def windings(ring, points):
    """Count the turns of a ring round each point, by adding up angles."""
    rays = (ring @ [1, 1j])[:, None] - points @ [1, 1j]
    return np.rint(np.angle(np.roll(rays, -1, axis=0) / rays).sum(axis=0) / (2 * np.pi))


def inside(ring):
    """Return the faces that a ring winds around."""
    if len(np.unique(ring, axis=0)) < 3:
        return shapely.Polygon()
    lines = shapely.union_all(shapely.LineString([*ring, ring[0]]))
    faces = shapely.get_parts(shapely.polygonize([lines]))
    probes = shapely.get_coordinates(shapely.point_on_surface(faces))
    return shapely.union_all(faces[windings(ring, probes) != 0])


def covered(shape):
    """Return the union of the parts, each without its holes."""
    parts = [inside(a) - shapely.union_all([*map(inside, holes)]) for a, *holes in shape]
    return shapely.union_all(parts)


def without_strays(shape):
    """Drop the holes that lie so far outside their outer ring that they might count as parts."""

    def is_hole(ring, outer):
        return (own := inside(ring)).is_empty or (own & inside(outer)).area > 0.11 * own.area

    return [[outer, *(ring for ring in holes if is_hole(ring, outer))] for outer, *holes in shape]
