"""Rewrite the figures in README.md and docs/performance.md, and the chart, from a benchmark run."""

import argparse
import json
import re
from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure

ROOT = Path(__file__).parents[1]
OURS = "geomkit"
LABELS = {
    "geomkit-tenth": "a tenth of the input",
    "geomkit-scoring": "`evaluate` itself",
    "geomkit-two-threads": "two threads",
    "opencv-engine": '`engine="opencv"`',
    "powerboxes-rtree": "powerboxes' R-tree",
    "cv2-loop": "a loop over OpenCV",
    "cython_bbox+lapx": "cython_bbox with lapx",
}
# The README's rows: a group, its title there, and the peers that come before the fastest one.
HEADLINE = [
    ("Self IoU, Scatter 500", "IoU of 500 rotated boxes", ["rasterized", "supervision"]),
    ("mAR, 8 images of 50 rotated boxes", "mAR, 8 images of 50 rotated boxes", ["rasterized"]),
    ("Rotated NMS, Clusters 300", "Rotated NMS, 300 boxes", []),
    ("Box NMS, Clusters 100,000", "Box NMS, 100,000 boxes", []),
    ("Mask IoU, 300 compact masks a side in 4K", "IoU of 300 × 300 masks in 4K", []),
    ("COCO boxes, 500,000 predictions", "COCO box AP from files, 500,000 predictions", []),
    ("COCO masks, 500,000 predictions", "COCO mask AP from files, 500,000 predictions", []),
]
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


def rows_of(title, ours, others, on_numpy=None, *, with_error=False):
    """Yield a row for each of the others. Only the first names the work."""
    work = {"Work": title, "Time": ours.cost, "On NumPy": on_numpy.cost if on_numpy else ""}
    for other in others or [None]:
        yield work | {
            "Against": other.name if other else "",
            "Its time": other.cost if other else "",
            "Its error": f"{other.error:.2g}" if other and with_error else "",
            "geomkit": verdict(ours, other) if other else "",
        }
        work = dict.fromkeys(work, "")


def headline_peers(group, named):
    """Return the named peers, and then the fastest."""
    return [group[name] for name in dict.fromkeys([*named, peers(group)[0].contender])]


def headline(groups):
    """Write the README's table."""
    rows = []
    for title, label, named in HEADLINE:
        rows += rows_of(label, groups[title][OURS], headline_peers(groups[title], named))
    return table(rows)


def all_figures(groups, on_numpy):
    """Write a section for each file of benchmarks."""
    sections = {}
    for title, group in groups.items():
        ours, *others = group.values()
        twin = on_numpy.get(title, {}).get(OURS)
        rows = rows_of(title, ours, others, twin, with_error="rasterized" in group)
        sections.setdefault(ours.subject, []).extend(rows)
    return "\n\n".join(f"### {subject}\n\n{table(rows)}" for subject, rows in sections.items())


def losses(groups):
    """Write a row for each group in which a peer takes less time, or less memory."""
    rows = []
    for title, group in groups.items():
        ours = group[OURS]
        faster = [peer for peer in peers(group) if peer.seconds < ours.seconds]
        rows += rows_of(title, ours, faster[:1]) if faster else []
        if ours.peak_megabytes and peers(group):
            leanest = min(peers(group), key=lambda peer: peer.peak_megabytes)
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


def draw(groups, path):
    """Draw the README's ratios."""
    ratios = {
        f"{label}\nagainst {peer.name}": peer.seconds / groups[title][OURS].seconds
        for title, label, named in HEADLINE
        for peer in headline_peers(groups[title], named)
    }
    figure = Figure(figsize=(9, 5.2), layout="constrained")
    axes = figure.subplots()
    colours = ["tab:blue" if ratio >= 1 else "tab:red" for ratio in ratios.values()]
    bars = axes.barh(list(ratios), [ratio - 1 for ratio in ratios.values()], left=1, color=colours)
    axes.bar_label(bars, [f"{rounded(ratio, 2)}×" for ratio in ratios.values()], padding=3)
    axes.set(xscale="log", xlabel="geomkit is this many times as fast")
    axes.set_xlim(min(1, *ratios.values()) / 6, max(ratios.values()) * 15)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.invert_yaxis()
    figure.savefig(path, dpi=100)


def main():
    """Replace what lies between each `<!-- figures: NAME -->` and its `<!-- end -->`."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="the JSON of a whole run on the compiled core")
    parser.add_argument("--numpy", type=Path, help="the JSON of a run on the NumPy backend")
    parser.add_argument("--into", type=Path, default=ROOT, help="write copies to this folder")
    options = parser.parse_args()

    def load(path, backend):
        run = json.loads(path.read_bytes())
        if run["geomkit"]["backend"] != backend:
            parser.error(f"{path} is not a run with GEOMKIT_BACKEND={backend}")
        if run["geomkit"]["small"] and options.into == ROOT:
            parser.error(f"{path} is a run with --small, whose figures mean nothing; add --into")
        return run

    run = load(options.run, "native")
    groups = groups_of(run)
    if missing := [title for title, _, _ in HEADLINE if not peers(groups.get(title, {}))]:
        parser.error(f"{options.run} is not a whole run: it has no peers for {missing}")
    on_numpy = groups_of(load(options.numpy, "numpy")) if options.numpy else {}
    blocks = {
        "headline": headline(groups),
        "all": all_figures(groups, on_numpy),
        "losses": losses(groups),
        "machine": machine(run, groups),
    }
    (options.into / "docs/images").mkdir(parents=True, exist_ok=True)
    for page in ("README.md", "docs/performance.md"):
        text = re.sub(
            r"(?s)(<!-- figures: (\w+) -->).*?(<!-- end -->)",
            lambda found: f"{found[1]}\n\n{blocks[found[2]]}\n\n{found[3]}",
            (ROOT / page).read_text("utf-8"),
        )
        (options.into / page).write_text(text, "utf-8")
    draw(groups, options.into / "docs/images/speed.png")


if __name__ == "__main__":
    main()
