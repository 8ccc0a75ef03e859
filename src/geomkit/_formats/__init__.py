"""Label sets: one flat table, and the readers that fill it."""
