"""The results as SVG. There is no background, and each colour reads on white and on near-black."""

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from contest import plan
from contest.plan import WGFUSE
from contest.tables import SMOKE, figure, place_on
from wgfuse.core.files import replacing

INK, BLUE, ORANGE, GREEN, GREY = "#768390", "#2f81f7", "#db6d28", "#2ea043", "#909dab"
STYLE = {
    "svg.fonttype": "none",  # Text stays text, which keeps the file small.
    "svg.hashsalt": "wgfuse",
    "font.family": "sans-serif",
    "font.sans-serif": ["Helvetica", "Arial", "DejaVu Sans"],
    "font.size": 9.5,
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    **dict.fromkeys(["text.color", "xtick.color", "ytick.color"], INK),
    **dict.fromkeys(["axes.edgecolor", "axes.labelcolor"], INK),
}


def draw(results, folder):
    """Writes each chart that has something to show, and gives its path."""
    with mpl.rc_context(STYLE):
        for name, chart in ("speed.svg", _speed), ("scaling.svg", _scaling):
            if drawing := chart(results):
                if results.tiny:
                    drawing.suptitle(SMOKE, color=ORANGE)
                with replacing(folder / name) as file:
                    drawing.savefig(file, format="svg", transparent=True, metadata={"Date": None})
                yield folder / name


def _speed(results):
    """Each peer's time over wgfuse's, with JAX and CUDA first."""
    peers = {
        "JAX, best form": ([plan.JAX, plan.JAX_WRITTEN_OUT], BLUE),
        "CUDA, by hand": ([plan.CUDA], GREEN),
        "CUDA, fast math": ([plan.FAST_CUDA], GREEN),
        "Triton": ([plan.TRITON], GREEN),
        "PyTorch, compiled": ([plan.COMPILED], GREY),
        "PyTorch, eager": ([plan.EAGER], GREY),
    }
    ratios = {
        (case, label): theirs / ours
        for case in plan.WORKLOADS
        for label, (contestants, _) in peers.items()
        if (ours := results.median(case, WGFUSE)) and (theirs := results.median(case, *contestants))
    }
    bands = []
    for cases in plan.WORKLOADS[:3], plan.WORKLOADS[3:]:
        if labels := [label for label in peers if any((case, label) in ratios for case in cases)]:
            bands.append((cases, labels))
    if not bands:
        return None

    heights = [0.4 + 0.24 * len(labels) for _, labels in bands]
    drawing = Figure((8.8, sum(heights) + 0.4), layout="constrained")
    parts = drawing.subfigures(len(bands), height_ratios=heights, squeeze=False).flat
    for part, (cases, labels) in zip(parts, bands, strict=True):
        part.set_facecolor("none")
        shown = [ratio for (case, _), ratio in ratios.items() if case in cases]
        limits = min(1, *shown) / 1.3, max(shown) * 8
        for axes, case in zip(part.subplots(1, len(cases), sharey=True), cases, strict=True):
            bars = [(ratios.get((case, label)), peers[label][1]) for label in labels]
            _bars(axes, labels, bars, limits)
            rows = f", {case.rows:,} rows" if case.workload == plan.ACROBOT.workload else ""
            axes.set_title(case.workload + rows)
    device = next(run["device"] for run in reversed(results.runs) if not run["cpu"])
    caption = f"Sustained time over wgfuse's, on a log scale. Over 1×, wgfuse is faster. {device}."
    drawing.supxlabel(caption, fontsize="medium")
    return drawing


def _bars(axes, labels, bars, limits):
    axes.set(xscale="log", xlim=limits, ylim=(len(labels) - 0.5, -0.5))
    axes.set_yticks(range(len(labels)), labels)
    axes.tick_params(length=0)
    axes.xaxis.set_visible(False)
    axes.spines[:].set_visible(False)
    axes.axvline(1, color=INK, linewidth=0.8)
    for row, (ratio, colour) in enumerate(bars):
        if ratio:
            axes.barh(row, ratio - 1, 0.68, left=1, color=colour)
            end = max(ratio, 1), row
            axes.annotate(f"{figure(ratio)}×", end, (4, 0), textcoords="offset points", va="center")


def _scaling(results):
    beside_jax = {WGFUSE: ORANGE, plan.JAX: BLUE}
    unfused = {WGFUSE: ORANGE, plan.DISPATCHES: GREEN, plan.SUBMITS: GREY}
    panels = [(f"By {axis}", axis, cases, beside_jax) for axis, cases in plan.SCALING.items()]
    panels.append(("Fused and not", "steps", plan.ABLATION, unfused))

    def line(axis, cases, contestant):
        times = {place_on(axis, case): results.median(case, contestant) for case in cases}
        points = [(place, 1e3 * seconds) for place, seconds in times.items() if seconds]
        return list(zip(*points, strict=True)) if len(points) > 1 else None

    panels = [each for each in panels if any(line(*each[1:3], name) for name in each[3])]
    if not panels:
        return None
    drawing, handles = Figure((8.8, 3), layout="constrained"), {}
    grid = drawing.subplots(1, len(panels), sharey=True, squeeze=False)
    for axes, (title, axis, cases, colours) in zip(grid.flat, panels, strict=True):
        axes.set(title=title, xlabel=axis, xscale="log", yscale="log")
        for contestant, colour in colours.items():
            if points := line(axis, cases, contestant):
                (handles[contestant],) = axes.plot(*points, "o-", color=colour, markersize=3.5)
        axes.grid(color=INK, alpha=0.2)
        for side in axes.xaxis, axes.yaxis:
            side.set_major_formatter("{x:,g}")
            side.set_minor_locator(NullLocator())
    drawing.axes[0].set_ylabel("acrobot-euler, sustained ms")
    drawing.legend(handles.values(), handles, loc="outside lower center", ncols=4)
    return drawing
