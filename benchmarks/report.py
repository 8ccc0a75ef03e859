"""Turn measurements into Markdown tables and a chart."""

from dataclasses import dataclass, field

from benchmarks.memory import JOBS
from benchmarks.workloads import WORKLOADS

CHARTED = {
    "Self IoU, Scatter 1,000": ["powerboxes", "gated OpenCV loop", "shapely", "supervision"],
    "Oriented NMS, Clusters 10,000": ["powerboxes"],
    "Oriented NMS, Clusters 300": ["powerboxes"],
    "with_nmm, Clusters 2,000": ["supervision"],
    "Match, 5,000 x 5,000": ["supervision"],
    "Oriented mAP, 200 images of 300": ["supervision"],
    "Box mAP, 5,000 images": ["hotcoco", "faster-coco-eval", "pycocotools"],
}


def _figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _time(seconds):
    return f"{_figure(seconds * 1000)} ms"


def _ratio(ratio):
    return f"{_figure(ratio)}x faster" if ratio >= 1 else f"{_figure(1 / ratio)}x the time"


def _row(*cells):
    return f"| {' | '.join(cells)} |"


@dataclass
class Report:
    seconds: dict = field(default_factory=dict)  # (title, contender): best time
    megabytes: dict = field(default_factory=dict)
    panics: set = field(default_factory=set)

    def speed_table(self):
        yield _row("Work", "geomkit", "Against", "geomkit is", "Target")
        yield _row(*["---"] * 5)
        for workload in WORKLOADS:
            if (ours := self.seconds.get((workload.title, "geomkit"))) is None:
                continue
            first = [workload.title, _time(ours)]
            for contender, target in (workload.against or {"": None}).items():
                result = "the peer panics" if (workload.title, contender) in self.panics else ""
                goal = "" if target is None else "no slower" if target == 1 else _ratio(target)
                if theirs := self.seconds.get((workload.title, contender)):
                    result = _ratio(theirs / ours)
                    goal += ": **missed**" * (theirs / ours < (target or 0))
                yield _row(*first, contender, result, goal)
                first = ["", ""]

    def memory_table(self):
        yield _row("Work", "Peak", "Target")
        yield _row(*["---"] * 3)
        for title, peak in self.megabytes.items():
            limit = JOBS[title][2]
            yield _row(title, f"{peak:,.0f} MB", f"{limit:,} MB" + ": **missed**" * (peak > limit))

    def save_chart(self, path):
        from matplotlib.figure import Figure

        ratios = {
            f"{title}: {name}": self.seconds[title, name] / self.seconds[title, "geomkit"]
            for title, names in CHARTED.items()
            for name in names
            if (title, name) in self.seconds
        }
        figure = Figure(figsize=(9, 4.6), layout="constrained")
        axes = figure.subplots()
        colours = ["tab:blue" if ratio >= 1 else "tab:red" for ratio in ratios.values()]
        bars = axes.barh(list(ratios), [r - 1 for r in ratios.values()], left=1, color=colours)
        axes.bar_label(bars, [f"{_figure(ratio)}x" for ratio in ratios.values()], padding=3)
        axes.set(xscale="log", xlim=(0.05, 2000), xlabel="their time / geomkit's time")
        axes.axvline(1, color="black", linewidth=0.8)
        axes.invert_yaxis()
        figure.savefig(path, dpi=100)
