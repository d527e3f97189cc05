"""A report as tables for a person, with counts beside every percentage."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.console import Console
from rich.table import Column, Table

from export.evaluation.matching import MAIN_TOLERANCE_MM
from export.evaluation.pooling import Detection, Proportion, Summary, VolumeBand
from export.evaluation.report import TRAINED_WARNING, Report
from export.evaluation.scoring import ScanScore

FALSE_POSITIVE_BUDGETS = (0, 0.4, 1, 2, 4)
_NOTHING = "-"


def print_report(report: Report) -> None:
    console = Console(highlight=False, markup=False, emoji=False)
    summary = report.summary
    for table in (_scans(report), *emboli_tables(summary), _verdicts(summary)):
        console.print(table, "")
    for note in _notes(report):
        console.print(note)
    if report.includes_trained:
        console.print(f"* {TRAINED_WARNING}", style="bold red")
    console.print(report.notice, style="dim")


def emboli_tables(summary: Summary) -> tuple[Table, ...]:
    return _emboli(summary), _froc(summary), _volumes(summary), _occlusions(summary)


def describe_band(band: VolumeBand) -> str:
    if band.below_ml is None:
        return f"{band.from_ml:g} or more"
    return f"{band.from_ml:g} to {band.below_ml:g}" if band.from_ml else f"under {band.below_ml:g}"


def _scans(report: Report) -> Table:
    headers = ("Case", "Verdict", "Artery HU", "Found", "Dice", "False positives' scores")
    return make_table(f"Scans, at {MAIN_TOLERANCE_MM} mm", headers, map(_scan_row, report.scans))


def _scan_row(score: ScanScore) -> Sequence[str]:
    match = score.matches[MAIN_TOLERANCE_MM]
    return (
        score.name + "*" * score.trained_on,
        score.verdict,
        _number(score.artery_hu, "d"),
        f"{sum(embolus.found for embolus in match.emboli)}/{len(match.emboli)}" if match.emboli else _NOTHING,
        _number(score.dice),
        " ".join(f"{finding.score:.2f}" for finding in match.false_positives) or _NOTHING,
    )


def _emboli(summary: Summary) -> Table:
    rows = (
        (f"{mm} mm", *_proportion(d.sensitivity), _rate(d.false_positives, d))
        for mm, d in summary.detection.items()
    )
    overlap, main = summary.by_overlap, summary.detection[MAIN_TOLERANCE_MM]
    by_overlap = ("10% overlap", *_proportion(overlap.sensitivity), _rate(overlap.false_positives, main))
    headers = ("Rule", "Found", "95% interval", "False positives a scan")
    return make_table("Emboli, at the operating point", headers, (*rows, by_overlap))


def _rate(false_positives: int, detection: Detection) -> str:
    return f"{detection.per_scan(false_positives):.2f} ({false_positives}/{detection.searched_scans})"


def _occlusions(summary: Summary) -> Table:
    rows = (
        (occlusion, *(_share(found.count, found.total) for found in by_level.values()))
        for occlusion, by_level in summary.by_overlap.by_class.items()
    )
    return make_table(
        "Emboli by occlusion, at 10% overlap", ("Of the diameter", "Proximal", "Subsegmental"), rows
    )


def _froc(summary: Summary) -> Table:
    rows = (
        (f"{budget:g}", *(_best_within(detection, budget) for detection in summary.detection.values()))
        for budget in FALSE_POSITIVE_BUDGETS
    )
    headers = ("Budget", *(f"{mm} mm" for mm in summary.detection))
    return make_table("FROC: found (at threshold), by false positives a scan", headers, rows)


def _best_within(detection: Detection, budget: float) -> str:
    point, total = detection.best_within(budget), detection.sensitivity.total
    return f"{_share(point.found, total)} ({point.threshold:.3f})" if point else _share(0, total)


def _volumes(summary: Summary) -> Table:
    rows = ((describe_band(band), *_proportion(band.sensitivity)) for band in summary.by_volume)
    return make_table(f"Emboli by volume, at {MAIN_TOLERANCE_MM} mm", ("mL", "Found", "95% interval"), rows)


def _verdicts(summary: Summary) -> Table:
    rows = (
        ("Sensitivity", *_proportion(summary.scan_sensitivity)),
        ("Specificity", *_proportion(summary.scan_specificity)),
        ("Not assessable or skipped", *_proportion(summary.undecided)),
    )
    return make_table("Verdicts", ("", "Scans", "95% interval"), rows)


def _notes(report: Report) -> Iterator[str]:
    summary = report.summary
    if summary.dice_mean is not None:
        spread = "" if summary.dice_sd is None else f" (SD {summary.dice_sd:.2f})"
        yield f"Mean Dice of the scans with emboli: {summary.dice_mean:.2f}{spread}"
    for model, operating_point in report.models.items():
        names = [score.name for score in report.scans if score.model == model]
        scored = f": {', '.join(names)}" if len(report.models) > 1 else ""
        yield f"Model {model}, operating point {operating_point:g}{scored}"
    by_reason = defaultdict(list)
    for name, reason in report.left_out.items():
        by_reason[reason].append(name)
    for reason, names in by_reason.items():
        yield f"Left out ({reason}): {', '.join(names)}"
    for credit in report.credit:
        yield f"Data: {credit}"


def make_table(title: str, headers: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    table = Table(
        *(Column(header, overflow="fold") for header in headers),
        title=title,
        title_justify="left",
        title_style="bold",
        min_width=len(title),
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
    )
    for row in rows:
        table.add_row(*row)
    return table


def _proportion(proportion: Proportion) -> tuple[str, str]:
    return describe_share(proportion), describe_interval(proportion)


def describe_share(proportion: Proportion) -> str:
    return _share(proportion.count, proportion.total)


def describe_interval(proportion: Proportion) -> str:
    return " to ".join(map(_percent, proportion.interval)) if proportion.interval else _NOTHING


def _percent(share: float) -> str:
    """One in a thousand does not read as none, nor 999 as all."""
    return f"{share:.0%}" if share in (0, 1) or 0.01 <= share <= 0.99 else f"{share:.1%}"


def _share(count: int, total: int) -> str:
    return f"{count}/{total} {_percent(count / total)}" if total else _NOTHING


def _number(value: float | None, spec: str = ".2f") -> str:
    return _NOTHING if value is None else format(value, spec)
