"""The screen on which a reader marks a study's verdict and its findings right or wrong."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Footer, OptionList, Static
from textual.widgets.option_list import Option

from appliance.dashboard.text import DIM, judged, plain, title, verdict
from appliance.ledger.reviews import Agreement, Review
from appliance.ledger.studies import StudyRow
from appliance.reports.wording import describe_finding


class Reviewing(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "app.judge('right')", "Right"),
        Binding("w", "app.judge('wrong')", "Wrong"),
        Binding("m", "app.judge('missed')", "An embolus was missed"),
        Binding("escape,q", "dismiss", "Back", key_display="esc"),
    ]

    def __init__(self, study: StudyRow) -> None:
        super().__init__()
        self.study = study
        self._subjects, self._agreement = OptionList(), Static()

    @property
    def finding_id(self) -> str | None:
        """The id of the finding under the cursor, or None if the cursor is on the verdict."""
        return self._subjects.highlighted_option.id if self._subjects.highlighted_option else None

    def compose(self) -> ComposeResult:
        with Vertical() as frame:
            frame.border_title = plain(f"Review of {title(self.study)}")
            yield from (self._subjects, self._agreement)
        yield Footer(show_command_palette=False)

    def show(self, study: StudyRow, reviews: dict[str | None, Review], agreement: Agreement) -> None:
        self.study, chosen = study, self.finding_id
        subjects: dict[str | None, Content] = {None: verdict(study.result.verdict)}
        for number, finding in enumerate(study.result.findings, 1):
            subjects[finding.id] = plain(f"{number} {describe_finding(finding)}")
        self._subjects.set_options(
            Option(subject + Content("\n  ") + judged(reviews.get(key)), key)
            for key, subject in subjects.items()
        )
        self._subjects.highlighted = list(subjects).index(chosen) if chosen in subjects else 0
        self._agreement.update(plain(describe_agreement(agreement) or "No review has been recorded.", DIM))


def describe_agreement(agreement: Agreement) -> str | None:
    """Gives counts and no percentages, as the first few reviews would make those mislead."""
    kinds = {
        "suspected": agreement.suspected,
        "not detected": agreement.not_detected,
        "findings": agreement.findings,
    }
    counts = ", ".join(f"{kind} {agreed}/{total}" for kind, (agreed, total) in kinds.items() if total)
    parts = [f"Agreed: {counts}." if counts else "", f"Missed: {agreement.missed}." * bool(agreement.missed)]
    return " ".join(filter(None, parts)) or None
