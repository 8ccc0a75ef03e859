"""Score two label sets by a protocol."""

from __future__ import annotations

from collections import Counter

import numpy as np

from geomkit._arrays import Ints
from geomkit._scoring import labelled
from geomkit._scoring.capped import left_out
from geomkit._scoring.curves import Ranking, count_hits, count_targets
from geomkit._scoring.evaluation_report import EvaluationReport
from geomkit._scoring.protocols import Protocol
from geomkit._scoring.verdicts import LOOSE_FROM, within_classes
from geomkit.options import MetricTarget


def run(
    sets: labelled.Sets, target: MetricTarget, protocol: Protocol
) -> tuple[EvaluationReport, list[str]]:
    """Return the report, and a warning for each reason that rows do not count."""
    labelled.require_scores(sets.found)
    names = labelled.class_names(sets)
    floor = min(LOOSE_FROM, *protocol.thresholds.tolist())
    measured = labelled.measure(sets, target, floor, protocol.cap, crowds=protocol.has_crowds)

    table = within_classes(measured)
    matcher = protocol.matcher(table, protocol.thresholds)
    ranking = Ranking(table, protocol.cap, None)
    buckets = [table.bucket(*areas) for areas in protocol.ranges[: 1 if sets.normalised else None]]
    targets = np.array([count_targets(table, bucket).take(ranking.classes) for bucket in buckets])
    ap, hits = [], []
    for bucket in buckets:
        matches = list(matcher.matches(bucket))
        hits.append(count_hits(table, matches, protocol.caps or [None])[:, ranking.classes])
        peaks = ranking.peaks(bucket, matches)
        ap.append(protocol.average(peaks))
        if bucket is buckets[0]:
            curves = peaks.sampled()

    scored = targets[0] > 0
    places = ranking.classes[scored]
    ids = table.classes.ids.take(places)
    report = EvaluationReport(
        protocol=protocol.name,
        metric_target=target,
        iou_thresholds=protocol.thresholds,
        max_detection_thresholds=protocol.caps,
        classes=_distinct(ids, names),
        precision_curves=curves[scored],
        _ap=np.array(ap)[:, scored],
        _hits=np.array(hits)[:, :, scored],
        _targets=targets[:, scored],
        _normalised=sets.normalised,
        _keys=list(sets.wanted.keys),
        _columns=measured.columns(),
    )
    messages = [] if protocol.caps is None else left_out(table, protocol.caps)
    return report, messages + _unlisted_classes(sets)


def _distinct(ids: Ints, names: dict[int, str]) -> dict[int, str]:
    """Return the names of these classes. One that several share gains the id."""
    shown = {label: names[label] for label in ids.tolist()}
    while len(uses := Counter(shown.values())) < len(shown):
        shown |= {label: f"{name} ({label})" for label, name in shown.items() if uses[name] > 1}
    return shown


def _unlisted_classes(sets: labelled.Sets) -> list[str]:
    labels = sets.found.class_id
    unlisted = labels[np.isin(labels, list(sets.wanted.classes), invert=True)]
    if not sets.wanted.declared or not len(unlisted):
        return []
    return [
        f"{len(unlisted):,} predictions have a class that `targets.classes` lacks, such as "
        f"{unlisted[0]}, so no AP counts them. Check that both sets number their classes alike."
    ]
