"""The work behind the metrics: collect images, match, draw curves, report."""
