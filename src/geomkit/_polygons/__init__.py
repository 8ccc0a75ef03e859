"""The work behind polygons: simplifying, joining, tracing and filling."""
