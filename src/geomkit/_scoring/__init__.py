"""The work behind `evaluate`, the five metrics and the confusion matrix, step by step.

1. `ingest` reads label sets into batches of flat columns, and `stream` a metric's updates.
2. `match` measures each batch, once, into `Overlaps`, and chooses matches among those pairs.
3. `accumulate` turns matches into counts and precision-recall curves.
4. `protocols` says how each benchmark does the last two steps.
5. `results` has what the five metrics return, and `report` what `evaluate` does. A report asks
   `verdicts` what became of each row, and `mismatch` whether the two sets found each other.
6. `display` prints and draws them all.
"""
