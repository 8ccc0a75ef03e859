"""Turn measurements into Markdown tables and a chart."""

from benchmarks.harness import FASTEST_PEER, ON_NUMPY, OURS, RELEASED

SPEED_HEADING = (
    "| Work | geomkit | On NumPy | Against | geomkit is | Target |\n" + "| --- " * 6 + "|"
)
MEMORY_HEADING = "| Work | Peak | Target |\n" + "| --- " * 3 + "|"
CHARTED = [
    *(f"Self IoU, Scatter {size}" for size in ("10", "200", "1,000")),
    *(f"Oriented NMS, Clusters {size}" for size in ("30", "300", "10,000")),
    *(f"Box IoU, {size} a side" for size in ("10", "100", "1,000")),
    *(f"Box NMS, Clusters {size}" for size in ("30", "300", "100,000")),
]


def _figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _time(seconds):
    scale, unit = (1e6, "µs") if seconds < 1e-3 else (1e3, "ms") if seconds < 1 else (1, "s")
    return f"{_figure(seconds * scale)} {unit}"


def _ratio(ratio):
    return f"{_figure(ratio)}x faster" if ratio >= 1 else f"{_figure(1 / ratio)}x the time"


def _row(*cells):
    return f"| {' | '.join(cells)} |"


def _verdict(ratio, target):
    goal = "" if target is None else "no slower" if target == 1 else _ratio(target)
    return _ratio(ratio), goal + ": **missed**" * (ratio < (target or 0))


def speed_rows(workload, seconds, fastest_peer):
    comparisons = []
    for name, target in workload.against.items():
        label = f"{fastest_peer}, {name}" if name == FASTEST_PEER else name
        ratio = seconds[name] and seconds[name] / seconds[OURS]
        comparisons.append([label, *(_verdict(ratio, target) if ratio else ["it panics", ""])])
    if ON_NUMPY in seconds and RELEASED in seconds:
        verdict = _verdict(seconds[RELEASED] / seconds[ON_NUMPY], workload.on_numpy)
        comparisons.append([f"on NumPy: {RELEASED}", *verdict])
    first = [workload.title, *(_time(seconds[n]) if n in seconds else "" for n in (OURS, ON_NUMPY))]
    for comparison in comparisons or [["", "", ""]]:
        yield _row(*first, *comparison)
        first = ["", "", ""]


def memory_row(title, megabytes, limit):
    return _row(
        title, f"{megabytes:,.0f} MB", f"{limit:,} MB" + ": **missed**" * (megabytes > limit)
    )


def save_chart(measured, path):
    from matplotlib.figure import Figure

    titles = [title for title in CHARTED if title in measured]
    ratios = [measured[title][FASTEST_PEER] / measured[title][OURS] for title in titles]
    figure = Figure(figsize=(8, 4.4), layout="constrained")
    axes = figure.subplots()
    colours = ["tab:blue" if ratio >= 1 else "tab:red" for ratio in ratios]
    bars = axes.barh(titles, ratios, color=colours)
    axes.bar_label(bars, [f"{ratio:.1f}x" for ratio in ratios], padding=3)
    axes.set(xlabel="times as fast as the fastest of powerboxes, lsnms and cv2.dnn")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.margins(x=0.08)
    axes.invert_yaxis()
    figure.savefig(path, dpi=100)
