"""Results as tables for a person. Every cell is `Text`, so nothing from a scan is read as markup."""

import errno
from collections.abc import Iterator, Sequence
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from appliance.domain.result import NOTICE, Result, Verdict
from appliance.domain.states import SeriesState
from appliance.ledger.entries import Entry
from appliance.reports.wording import (
    UNDELIVERED,
    VERDICT_LABELS,
    describe_correction,
    describe_finding,
    describe_point,
    describe_replacement,
    describe_severity,
    printable,
)

# `not_detected` is not green: it is no all-clear.
VERDICT_STYLES = {Verdict.SUSPECTED: "bold red", Verdict.NOT_ASSESSABLE: "yellow", Verdict.SKIPPED: "dim"}

Line = tuple[str, str]  # its text and its style


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Rich would exit with a code of its own."""
        raise BrokenPipeError(errno.EPIPE)


def print_results(results: Sequence[tuple[str, Result]]) -> None:
    """Each comes with the name of its folder, as anonymised scans have no accession number."""
    _print([_result_row(folder, result) for folder, result in results])


def print_entries(entries: Sequence[Entry], footer: str = "") -> None:
    _print([_entry_row(entry) for entry in entries], footer)


def _print(rows: Sequence[Sequence[Text]], footer: str = "") -> None:
    table = Table(
        Column("Series", overflow="fold", max_width=18),
        Column("Verdict", no_wrap=True),
        Column("Details", overflow="fold"),
        box=box.HORIZONTALS,
        show_lines=True,
        show_edge=False,
        pad_edge=False,
        collapse_padding=True,
    )
    for row in rows:
        table.add_row(*row)
    console = _Console(highlight=False)
    console.print(table if rows else "No series has arrived yet.")
    console.print(f"\n{footer}\n{NOTICE}" if footer else f"\n{NOTICE}", style="dim")


def _cell(*lines: Line) -> Text:
    return Text("\n").join(Text(printable(text), style) for text, style in lines)


def _result_row(folder: str, result: Result) -> tuple[Text, Text, Text]:
    saved = [(f"saved in {Path(str(path)).parent}", "dim")] if (path := result.files.get("json")) else []
    details = _cell(*_details(result), *saved)
    return _cell(*_series(result), (f"{folder}/", "")), _cell(*_verdict(result)), details


def _entry_row(entry: Entry) -> tuple[Text, Text, Text]:
    series = [*_series(entry), (f"{entry.last_file_at.astimezone():%Y-%m-%d %H:%M}", "dim")]
    verdict: list[Line] = []
    upheld = entry.result is None or entry.result.reason != entry.failure
    details: list[Line] = [(entry.failure, "red")] if entry.failure and upheld else []
    if entry.state is not SeriesState.DONE:
        verdict.append((entry.state, "bold red" if entry.state is SeriesState.FAILED else "cyan"))
        if entry.result and entry.result.finished_at < entry.last_file_at:
            details.append(("Earlier result, from before the latest files:", "italic"))
    if entry.result:
        verdict += _verdict(entry.result)
        details += _details(entry.result)
    if entry.supersedes:
        details.append((f"Revision {entry.revision}; supersedes: {VERDICT_LABELS[entry.supersedes]}", "cyan"))
    if entry.result and entry.study_verdict and entry.study_verdict is not entry.result.verdict:
        details.append((f"The study's verdict: {VERDICT_LABELS[entry.study_verdict]}", "bold"))
    if entry.delivery in UNDELIVERED:
        details.append(
            (f"The study's result is {UNDELIVERED[entry.delivery]}; the dashboard says why.", "yellow")
        )
    if entry.replaced_by:
        details.append((describe_replacement(entry.replaced_by), "bold yellow"))
    return _cell(*series, (f"series {entry.id}", "dim")), _cell(*verdict), _cell(*details)


def _series(series: Result | Entry) -> Iterator[Line]:
    yield series.accession or "no accession", "bold"
    if series.phantom:
        yield "PHANTOM", "magenta"
    yield f"{series.slices} slice{'s' * (series.slices != 1)}", "dim"


def _verdict(result: Result) -> Iterator[Line]:
    yield VERDICT_LABELS[result.verdict], VERDICT_STYLES.get(result.verdict, "")
    if result.quality.artery_hu is not None:
        yield f"trunk {result.quality.artery_hu} HU", "dim"


def _details(result: Result) -> Iterator[Line]:
    if result.replaces and (result.replaces.other_patient or result.replaces.other_accession):
        yield describe_correction(result.replaces), "bold yellow"
    # With a reason, the summary would only repeat the verdict beside it.
    yield result.reason or result.summary, "bold" if result.findings else ""
    for sentence in describe_severity(result):
        yield sentence, ""
    for finding in result.findings:
        yield describe_finding(finding), ""
        yield f"  {describe_point(finding)}", "dim"
    for limitation in result.limitations:
        yield f"Limitation: {limitation}", "yellow"
    for warning in result.warnings:
        yield f"Warning: {warning}", "bold yellow"
    yield f"model {result.model} on {result.backend}", "dim"
