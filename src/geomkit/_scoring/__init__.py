"""The work behind the metrics, `evaluate` and the confusion matrix.

All of them score one `table`: flat columns, with the pairs that overlap. `match` measures those
pairs, once, and later picks the matches among them. `curves` turns matches into numbers.

- The five metrics take images as they come. `reading` checks them, and `collect` gathers them.
  `base` runs the steps, `counting` and `capped` fill the `results`, and `report` shows those.
- `evaluate` takes two whole label sets, which `labelled` pairs and measures. `evaluation` scores
  them by one of the `protocols`, into an `evaluation_report`, which gives `verdicts` when asked.
- `confusion` counts the matrix from the same measuring, and `heatmap` draws it.

`display` keeps users' text plain, wherever it is shown.
"""
