"""One study in full."""

from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Footer, Static

from appliance.dashboard.picture import Picture
from appliance.dashboard.text import ALARM, DIM, WARN, minute, plain, verdict
from appliance.ledger.entries import Entry
from appliance.ledger.studies import DeliveryRow, StudyRow
from appliance.reports import wording


class Detail(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,q", "dismiss", "Back", key_display="esc"),
        Binding("a", "app.acknowledge", "Acknowledge"),
        Binding("r", "app.retry", "Retry"),
        Binding("s", "app.resend", "Resend"),
        Binding("n", "app.names", "Names"),
    ]

    def __init__(self, study: StudyRow) -> None:
        super().__init__()
        self.study = study
        self._preview: object = None

    def compose(self) -> ComposeResult:
        with Horizontal(id="detail") as frame:
            frame.border_title = plain(self.study.result.accession or f"series {self.study.series_id}")
            with VerticalScroll():
                yield Static(id="facts")
        yield Footer(show_command_palette=False)

    async def show(
        self, study: StudyRow, series: list[Entry], deliveries: list[DeliveryRow], *, names: bool
    ) -> None:
        self.study = study
        lines = [*_verdict(study, names=names), *_findings(study), *_series(series), *_deliveries(deliveries)]
        self.query_one("#facts", Static).update(Content("\n").join(lines))
        if (preview := study.result.files.get("preview")) != self._preview:
            self._preview = preview
            await self.query(Picture).remove()
            if preview:
                await self.query_one("#detail").mount(Picture(Path(str(preview))))


def _section(title: str) -> Content:
    return Content("\n") + plain(title, "bold underline")


def _verdict(study: StudyRow, *, names: bool) -> Iterator[Content]:
    result = study.result
    yield verdict(result.verdict) + plain("  phantom" * result.phantom, DIM)
    yield plain(wording.describe_verdict(result))
    if result.replaces:
        yield plain(wording.describe_correction(result.replaces), WARN)
    if study.replaced_by:
        yield plain(wording.describe_replacement(study.replaced_by), WARN)
    if study.acknowledged_by and study.acknowledged_at:
        yield plain(f"✓ {study.acknowledged_by}, {minute(study.acknowledged_at)}", DIM)
    elif study.needs_acknowledging:
        yield plain("Not acknowledged", ALARM)
    yield (
        plain(f"{study.patient.display_name} ({study.patient.id})") if names else plain("Patient hidden", DIM)
    )
    yield plain(f"Scanned {study.scanned_at or 'at a time not stated'}", DIM)


def _findings(study: StudyRow) -> Iterator[Content]:
    result = study.result
    if result.findings:
        yield _section("Findings")
        yield from (plain(f"{n} {wording.describe_finding(f)}") for n, f in enumerate(result.findings, 1))
    if result.limitations or result.warnings:
        yield _section("Limitations")
        yield from (plain(text, WARN) for text in (*result.limitations, *result.warnings))


def _series(entries: list[Entry]) -> Iterator[Content]:
    yield _section("Series")
    for entry in entries:
        shown = (
            verdict(entry.result.verdict)
            if entry.result and entry.state == "done"
            else plain(entry.state, WARN)
        )
        trunk = entry.result and entry.result.quality.artery_hu
        yield (
            plain(f"{entry.id} ", DIM)
            + shown
            + plain(f", {entry.slices} slices{f', {trunk} HU' if trunk else ''}", DIM)
        )
        if entry.failure:
            yield plain(entry.failure, WARN)


def _deliveries(deliveries: list[DeliveryRow]) -> Iterator[Content]:
    yield _section("Deliveries")
    if not deliveries:
        yield plain("None", DIM)
    for delivery in deliveries:
        when = f" {minute(delivery.tried_at)}" if delivery.tried_at else ""
        note = f": {delivery.note}" if delivery.note else ""
        tries = f" after {delivery.attempts} tries" if delivery.attempts > 1 else ""
        yield plain(
            f"{delivery.destination} {delivery.state}{tries}{when}{note}",
            WARN * (delivery.state != "sent" or bool(note)),
        )
