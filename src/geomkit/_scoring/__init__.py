"""The work behind the metrics.

`reading` checks detections into flat columns, and `collect` gathers those into one `table`. `match`
measures their pairs, once, and later picks the matches among them. `curves` turns matches into the
numbers that `results` hold and `report` shows. `base` runs these steps for every metric.
"""
