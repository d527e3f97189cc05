"""A validation and a comparison, as tables on a terminal."""

from collections.abc import Iterable, Mapping

from rich.console import Console
from rich.table import Table

from appliance.domain.result import Verdict
from appliance.reports.wording import printable
from export.evaluation.tables import describe_interval, describe_share, make_table
from export.validation import wording
from export.validation.comparison import Comparison
from export.validation.figures import Accuracy
from export.validation.report import SiteReport


def print_site_report(report: SiteReport) -> None:
    studies = report.studies
    title = (
        f"{wording.count_studies(studies.total)}, by model {report.model} at threshold {report.threshold:g}"
    )
    notes = [
        *(f"Not assessable, {cause.studies}: {cause.reason}" for cause in report.not_assessable),
        wording.describe_auc(report),
        wording.describe_suggestion(report),
        *([f"Left out: {len(report.left_out)}; the report lists them."] if report.left_out else []),
        *report.warnings,
        report.notice,
    ]
    _print([_accuracy_table(title, {"Studies": studies})], notes)


def print_comparison(comparison: Comparison) -> None:
    live, shadow = ", ".join(comparison.live_models), comparison.shadow_model
    verdicts = [verdict for verdict in Verdict if verdict is not Verdict.SKIPPED]
    rows = ([first, *(str(comparison.verdicts[first][second]) for second in verdicts)] for first in verdicts)
    title = wording.count_studies(comparison.studies)
    tables = [make_table(title, ["Live, down; shadow, across", *verdicts], rows)]
    notes = [f"Live: {live}. Shadow: {shadow}."]
    if reviewed := comparison.live.total:
        by_name = {"Live": comparison.live, "Shadow": comparison.shadow}
        tables.append(_accuracy_table(f"{reviewed} of them, against their reviews", by_name))
        notes.append(
            f"Only the live model was right on {comparison.only_live_right}, and only the shadow on "
            f"{comparison.only_shadow_right} (McNemar's exact test, p = {comparison.p_value:.2g})."
        )
    if differing := comparison.disagreements:
        reviews = {True: "embolus", False: "no embolus", None: "none yet"}
        cells = (
            [str(d.series), printable(d.accession), d.live, d.shadow, reviews[d.has_embolus]]
            for d in differing
        )
        tables.append(make_table("Disagreements", ["Series", "Accession", "Live", "Shadow", "Review"], cells))
    if unreviewed := sum(pair.has_embolus is None for pair in differing):
        notes.append(
            f"Review the disagreements that have no review ({unreviewed}): they decide which is better."
        )
    _print(tables, [*notes, comparison.notice])


def _accuracy_table(title: str, by_name: Mapping[str, Accuracy]) -> Table:
    headers = ["", *(header for name in by_name for header in (name, "95% interval"))]
    rows = (
        [row[0][0], *(say(measure) for _, _, measure in row for say in (describe_share, describe_interval))]
        for row in zip(*map(wording.measures, by_name.values()), strict=True)
    )
    return make_table(printable(title), headers, rows)


def _print(tables: Iterable[Table], notes: Iterable[str]) -> None:
    console = Console(highlight=False, markup=False, emoji=False)
    for table in tables:
        console.print(table, "")
    for note in notes:
        console.print(printable(note))
