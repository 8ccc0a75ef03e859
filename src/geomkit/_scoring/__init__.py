"""The work behind the metrics.

`collect` reads detections into the flat columns of a `table`. `match` measures their pairs, once,
and later picks the matches among them. `curves` turns matches into the numbers that `results` hold
and `report` shows. `base` is the class that runs these steps for every metric.
"""
