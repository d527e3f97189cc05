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

from appliance.dashboard.feed import Details
from appliance.dashboard.picture import Picture
from appliance.dashboard.text import ALARM, DIM, WARN, judged, minute, plain, title, verdict
from appliance.domain.history import Purpose
from appliance.domain.states import DeliveryState
from appliance.ledger.entries import Entry
from appliance.ledger.reviews import Review
from appliance.ledger.studies import DeliveryRow, StudyRow
from appliance.reports import wording


class Detail(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,q", "dismiss", "Back", key_display="esc"),
        Binding("a", "app.acknowledge", "Acknowledge"),
        Binding("v", "app.review", "Review"),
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
            frame.border_title = plain(title(self.study))
            with VerticalScroll():
                yield Static(id="facts")
        yield Footer(show_command_palette=False)

    async def show(self, study: StudyRow, details: Details, *, names: bool) -> None:
        self.study = study
        lines = [
            *_verdict(study, details.reviews.get(None)),
            *_source(study, names=names),
            *_findings(study, details.reviews),
            *_series(details.series),
            *_deliveries(details.deliveries),
        ]
        self.query_one("#facts", Static).update(Content("\n").join(lines))
        if (preview := study.result.files.get("preview")) != self._preview:
            self._preview = preview
            await self.query(Picture).remove()
            if preview:
                picture = Picture(Path(str(preview)), sides_known=study.result.quality.sides_known)
                await self.query_one("#detail").mount(picture)


def _section(name: str) -> Content:
    return Content("\n") + plain(name, "bold underline")


def _verdict(study: StudyRow, review: Review | None) -> Iterator[Content]:
    result = study.result
    yield verdict(result.verdict) + plain("  phantom" * result.phantom, DIM)
    yield plain(result.summary)
    yield from map(plain, wording.describe_severity(result))
    if result.replaces:
        yield plain(wording.describe_correction(result.replaces), WARN)
    if study.replaced_by:
        yield plain(wording.describe_replacement(study.replaced_by), WARN)
    elif study.withheld:
        yield plain(f"Held back: {study.withheld}.", WARN)
    if study.acknowledged_by and study.acknowledged_at:
        yield plain(f"✓ {study.acknowledged_by}, {minute(study.acknowledged_at)}", DIM)
    elif study.needs_acknowledging:
        yield plain("Not acknowledged", ALARM)
    if review:
        yield plain("Review: ", DIM) + judged(review)


def _source(study: StudyRow, *, names: bool) -> Iterator[Content]:
    patient = study.patient
    yield plain(f"{patient.display_name} ({patient.id})") if names else plain("Patient hidden", DIM)
    scanner = f" on {study.scanner}" if study.scanner else ""
    sender = f", sent by {study.sender}" if study.sender else ""
    yield plain(f"Scanned {study.scanned_at or 'at a time not stated'}{scanner}{sender}", DIM)


def _findings(study: StudyRow, reviews: dict[str | None, Review]) -> Iterator[Content]:
    result = study.result
    if result.findings:
        yield _section("Findings")
    for number, finding in enumerate(result.findings, 1):
        yield plain(f"{number} {wording.describe_finding(finding)}")
        if review := reviews.get(finding.id):
            yield Content("  ") + judged(review)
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
        purpose = "" if delivery.purpose is Purpose.RESULT else f" {delivery.purpose}"
        smooth = delivery.state is DeliveryState.SENT and not note
        style = DIM if delivery.state is DeliveryState.SUPERSEDED else "" if smooth else WARN
        yield plain(f"{delivery.destination}{purpose} {delivery.state}{tries}{when}{note}", style)
