"""A report as a picture: the FROC curves, and sensitivity by clot volume."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from export.evaluation.matching import MAIN_TOLERANCE_MM
from export.evaluation.pooling import Detection, Summary
from export.evaluation.report import TRAINED_WARNING, Report
from export.evaluation.tables import FALSE_POSITIVE_BUDGETS, describe_band

#: The curves often coincide, so each has its own dashes and marker as well as its own colour.
_STYLES = (("#E69F00", ":", "s"), ("#0072B2", "-", "o"), ("#009E73", "--", "^"))


def plot_report(report: Report) -> Figure:
    figure = Figure(figsize=(11, 4.6), dpi=130, layout="constrained")
    froc, volumes = figure.subplots(1, 2, width_ratios=(3, 2))
    _plot_froc(froc, report.summary)
    _plot_volumes(volumes, report.summary)
    for axes in (froc, volumes):
        axes.spines[["top", "right"]].set_visible(False)
    if report.includes_trained:
        figure.suptitle(TRAINED_WARNING, color="firebrick", weight="bold")
    figure.supxlabel(report.notice, size="small", color="dimgrey")
    return figure


def _plot_froc(axes: Axes, summary: Summary) -> None:
    detections = summary.detection
    widest = max(*FALSE_POSITIVE_BUDGETS, *(1.1 * d.per_scan(d.false_positives) for d in detections.values()))
    for (mm, detection), style in zip(detections.items(), _STYLES, strict=True):
        plot_curve(axes, f"{mm} mm", detection, widest, style)
    axes.set(xlim=(-widest / 50, widest), ylim=(-0.02, 1.03), xlabel="False positives a scan")
    axes.set(ylabel="Emboli found", title=f"FROC, {summary.undecided.total} scans")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(alpha=0.25)
    axes.legend(title="Tolerance: at the operating point (marked)", loc="best")


def plot_curve(
    axes: Axes, name: str, detection: Detection, widest: float, style: tuple[str, str, str]
) -> None:
    """One FROC curve, out to `widest` false positives a scan, with a marker at the operating point."""
    colour, dashes, marker = style
    found, total = detection.sensitivity.count, detection.sensitivity.total
    x = [0, *(detection.per_scan(point.false_positives) for point in detection.froc)]
    y = [0, *(point.found / max(total, 1) for point in detection.froc)]
    # Steps, because no threshold gives what lies on a slope between two points.
    axes.step([*x, max(x[-1], widest)], [*y, y[-1]], where="post", color=colour, linestyle=dashes)
    false_positives = detection.per_scan(detection.false_positives)
    label = f"{name}: {found}/{total} found, {false_positives:.2f} false a scan"
    axes.plot(
        false_positives, found / max(total, 1), color=colour, linestyle=dashes, marker=marker, label=label
    )


def _plot_volumes(axes: Axes, summary: Summary) -> None:
    names = [describe_band(band) for band in summary.by_volume]
    shares = [band.sensitivity for band in summary.by_volume]
    totals = axes.bar(names, [share.total for share in shares], color="lightgrey", label="missed")
    axes.bar(names, [share.count for share in shares], color=_STYLES[1][0], label="found")
    axes.bar_label(totals, [f"{share.count}/{share.total}" for share in shares], padding=2)
    axes.set(xlabel="Volume (mL)", ylabel="Emboli", title=f"By volume, at {MAIN_TOLERANCE_MM} mm")
    axes.set_ylim(0, 1.25 * max(1, *(share.total for share in shares)))
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(ncols=2, loc="upper center", frameon=False)
