"""Polygons: pack, measure, fill, trace, simplify and join them."""
