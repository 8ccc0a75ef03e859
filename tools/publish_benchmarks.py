"""Rewrite the figures in README.md and docs/performance.md from a benchmark run, and print all."""

import argparse
import json
import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]
OURS = "geomkit"
LABELS = {
    "geomkit-tenth": "a tenth of the input",
    "geomkit-from-arrays": "geomkit from arrays",
    "opencv-engine": '`engine="opencv"`',
    "numpy-engine": '`engine="numpy"`',
    "powerboxes-rtree": "powerboxes' R-tree",
    "cython_bbox+lapx": "cython_bbox with lapx",
    "recipe": "the usual recipe",
    "tuned-recipe": "the tuned recipe",
    "ultralytics": "Ultralytics",
}
# Each group, with the peers that are shown beside the fastest one.
README = {
    "Self IoU, Scatter 1,000": ["rasterized", "supervision"],
    "Rotated NMS, Clusters 300": [],
    "`InferenceSlicer`, 1,500 rotated boxes in 6,400 × 4,320 pixels": [],
    "Decode boxes, 80 classes, 8,400 anchors, 400 candidates": ["ultralytics", "recipe"],
    "Decode rotated boxes, 15 classes, 21,504 anchors, 1,500 candidates": ["ultralytics", "recipe"],
    "Decode 30 masks at 1080p": ["ultralytics", "recipe"],
    "COCO boxes, 500,000 predictions": [],
}
HEADLINE = README | {
    "Self IoU, Scatter 1,000": ["rasterized", "supervision", "opencv-engine", "numpy-engine"],
    "Rotated IoU, Scatter 1,000 a side": [],
    "mAR, 8 images of 50 rotated boxes": ["rasterized"],
    "Box NMS, Clusters 100,000": [],
    "`match_detections`, 20 boxes a side": [],
    "Mask IoU, 300 compact masks a side in 4K": [],
    "Polygon IoU, 830 pairs of COCO outlines": [],
    "`simplify_polygon(tolerance=1)`, a call for each of 830 COCO outlines": [],
    "mAP, 200 images of 100 rotated boxes": [],
    "COCO masks, 500,000 predictions": [],
    "COCO to YOLO segments, 500 images": [],
}
# Their versions are given, along with those of the contenders that are packages.
LIBRARIES = {"numpy", "opencv-python-headless", "lapx"}


@dataclass
class Result:
    """What one contender scored in one group."""

    subject: str
    contender: str
    seconds: float
    error: float | None = None
    peak_megabytes: float | None = None

    @property
    def name(self):
        """The contender, as the manual calls it."""
        return LABELS.get(self.contender, self.contender)

    @property
    def cost(self):
        """Its time, and its memory if that was measured."""
        peak = f", {self.peak_megabytes:,.0f} MB" if self.peak_megabytes else ""
        return duration(self.seconds) + peak


def groups_of(run):
    """Return each group's results by contender, in the order of the run."""
    groups = {}
    for bench in run["benchmarks"]:
        result = Result(seconds=bench["stats"]["min"], **bench["extra_info"])
        groups.setdefault(bench["group"], {})[result.contender] = result
    return groups


def peers(group):
    """Return the results of all but geomkit, the fastest first."""
    others = (result for name, result in group.items() if not name.startswith(OURS))
    return sorted(others, key=lambda result: result.seconds)


def rounded(value, digits):
    """Write a number to some significant digits, with no exponent."""
    return f"{float(f'{value:.{digits}g}'):,.10g}"


def duration(seconds):
    """Write a time in the unit that suits it."""
    scale, unit = (1e6, "µs") if seconds < 1e-3 else (1e3, "ms") if seconds < 1 else (1, "s")
    return f"{rounded(seconds * scale, 3)} {unit}"


def verdict(ours, theirs):
    """Say how geomkit's time compares."""
    ratio = theirs.seconds / ours.seconds
    factor = max(ratio, 1 / ratio)
    figure = f"{factor:.2f}" if factor < 1.1 else rounded(factor, 2)
    return f"is {figure}× as fast" if ratio >= 1 else f"takes {figure}× the time"


def table(rows):
    """Write dicts as a Markdown table, without the columns that are empty."""
    columns = [name for name in rows[0] if any(row[name] for row in rows)]
    lines = [columns, ["---"] * len(columns), *([row[name] for name in columns] for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def rows_of(title, ours, others):
    """Yield a row for each of the others. Only the first names the work."""
    work = {"Work": title, "Time": ours.cost}
    for other in others or [None]:
        yield work | {
            "Against": other.name if other else "",
            "Its time": other.cost if other else "",
            "geomkit": verdict(ours, other) if other else "",
        }
        work = dict.fromkeys(work, "")


def chosen(groups, choice):
    """Write these groups, each with its named peers and its fastest, the slowest first."""
    rows = []
    for title, named in choice.items():
        others = peers(groups[title])
        shown = [peer for peer in others if peer.contender in named or peer is others[0]]
        rows += rows_of(title, groups[title][OURS], shown[::-1])
    return table(rows)


def all_figures(groups):
    """Write a section for each file of benchmarks."""
    sections = {}
    for title, group in groups.items():
        ours, *others = group.values()
        sections.setdefault(ours.subject, []).extend(rows_of(title, ours, others))
    return "\n\n".join(f"### {subject}\n\n{table(rows)}" for subject, rows in sections.items())


def losses(groups):
    """Write a row for each group in which a peer takes less time, or else less memory."""
    rows = []
    for title, group in groups.items():
        ours, others = group[OURS], peers(group)
        if others and others[0].seconds < ours.seconds:
            rows += rows_of(title, ours, others[:1])
        elif others and ours.peak_megabytes:
            leanest = min(others, key=lambda peer: peer.peak_megabytes)
            if (ratio := ours.peak_megabytes / leanest.peak_megabytes) > 1:
                [row] = rows_of(title, ours, [leanest])
                rows.append(row | {"geomkit": f"takes {ratio:.2f}× the memory"})
    return table(rows) if rows else "No benchmark shows a loss."


def machine(run, groups):
    """Name the hardware, the software and the clock."""
    host, versions = run["machine_info"], run["geomkit"]["versions"]
    names = sorted(LIBRARIES.union(*groups.values()) & versions.keys() - {OURS})
    is_cpu_time = "process_time" in run["benchmarks"][0]["options"]["timer"]
    flags = host["cpu"].get("flags", [])
    vectors = " with AVX-512" if "avx512f" in flags else " with AVX2" if "avx2" in flags else ""
    return (
        f"- Hardware: {host['cpu']['count']} cores of {host['cpu']['brand_raw']}, "
        f"{host['machine']}{vectors}, on {host['system']}.\n"
        f"- Clock: {'CPU time' if is_cpu_time else 'wall time'}.\n"
        f"- Software: Python {host['python_version']}, "
        f"{', '.join(f'{name} {versions[name]}' for name in names)}."
    )


def main():
    """Replace what lies between each `<!-- figures: NAME -->` and its `<!-- end -->`."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="the JSON of a whole run on the compiled core")
    parser.add_argument("--into", type=Path, default=ROOT, help="write copies to this folder")
    options = parser.parse_args()

    run = json.loads(options.run.read_bytes())
    if run["geomkit"]["backend"] != "native":
        parser.error(f"{options.run} is not a run with GEOMKIT_BACKEND=native")
    if run["geomkit"]["small"] and options.into == ROOT:
        parser.error(f"{options.run} is a run with --small, whose figures mean nothing; add --into")
    groups = groups_of(run)
    if missing := [title for title in HEADLINE if not peers(groups.get(title, {}))]:
        parser.error(f"{options.run} is not a whole run: it has no peers for {missing}")
    blocks = {
        "readme": chosen(groups, README),
        "headline": chosen(groups, HEADLINE),
        "losses": losses({title: groups[title] for title in groups if title not in HEADLINE}),
        "machine": machine(run, groups),
    }
    (options.into / "docs").mkdir(parents=True, exist_ok=True)
    for page in ("README.md", "docs/performance.md"):
        text = re.sub(
            r"(?s)(<!-- figures: (\w+) -->).*?(<!-- end -->)",
            lambda found: f"{found[1]}\n\n{blocks[found[2]]}\n\n{found[3]}",
            (ROOT / page).read_text("utf-8"),
        )
        (options.into / page).write_text(text, "utf-8")
    print(all_figures(groups))


if __name__ == "__main__":
    main()
