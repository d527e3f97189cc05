"""The studies, with those that need someone on top."""

from dataclasses import dataclass

from textual.content import Content
from textual.widgets import OptionList
from textual.widgets.option_list import Option

from appliance.dashboard.text import ALARM, DIM, VERDICT_STYLES, WARN, cell, day_or_minute, plain, title
from appliance.domain.result import Verdict
from appliance.ledger.reviews import Judgement
from appliance.ledger.studies import StudyRow
from appliance.reports.wording import UNDELIVERED, VERDICT_LABELS

_WIDTHS = {"": 3, "Verdict": 16, "Accession": 16, "Scanned": 11, "Patient": 22}
_JUDGEMENTS = {
    Judgement.RIGHT: "marked right",
    Judgement.WRONG: "marked wrong",
    Judgement.MISSED: "missed embolus",
}


@dataclass(frozen=True)
class Layout:
    #: Whether patients' names are shown.
    names: bool
    #: The columns of the terminal that a row may fill.
    width: int


def heading(*, names: bool) -> Content:
    titles = (cell(title, width) for title, width in _WIDTHS.items() if names or title != "Patient")
    return Content(" ").join([*titles, Content("Summary")])


class Detections(OptionList):
    def __init__(self) -> None:
        super().__init__()
        self._studies: list[StudyRow] = []
        self._row_layout: Layout | None = None

    @property
    def selected(self) -> StudyRow | None:
        return None if self.highlighted is None else self._studies[self.highlighted]

    def show(self, studies: list[StudyRow], layout: Layout) -> None:
        """Redraws the rows. The cursor keeps its study, so a new arrival takes no key meant for another."""
        if (studies, layout) == (self._studies, self._row_layout):
            return
        chosen, offset = self.selected, self.scroll_y
        self._studies, self._row_layout = studies, layout
        self.set_options(Option(_row(study, layout)) for study in studies)
        if studies:
            self.scroll_y = offset
            self.highlighted = next(
                (i for i, study in enumerate(studies) if chosen and study.key == chosen.key), 0
            )


def _row(study: StudyRow, layout: Layout) -> Content:
    """Lays out one study. An alert's summary that does not fit gets a line of its own."""
    result, cells = study.result, _cells(study, names=layout.names)
    rest = [plain(text, DIM) for text in (*result.limitations, "phantom" * result.phantom) if text]
    between, remarks = plain("; ", DIM), _remarks(study)
    if result.verdict is not Verdict.SUSPECTED:
        # The summary of one with a reason would only repeat the verdict before it.
        return cells + between.join([*remarks, plain(result.reason or result.summary, DIM), *rest])
    summary = plain(result.summary)
    if (line := cells + between.join([*remarks, summary])).cell_length <= layout.width:
        return line + " " + between.join(rest)
    return cells + between.join([*remarks, *rest]) + f"\n{'':{_WIDTHS['']}} " + summary


def _cells(study: StudyRow, *, names: bool) -> Content:
    result = study.result
    mark = ("NEW", ALARM) if study.needs_acknowledging else ("✓" * bool(study.acknowledged_by), DIM)
    when = study.scanned_at or f"{result.finished_at.astimezone():%Y-%m-%d %H:%M}"
    texts = {
        "": mark,
        "Verdict": (VERDICT_LABELS[result.verdict], VERDICT_STYLES.get(result.verdict, "")),
        "Accession": (title(study), "bold"),
        "Scanned": (day_or_minute(when), "" if study.scanned_at else f"italic {DIM}"),
        **({"Patient": (study.patient.display_name, "")} if names else {}),
    }
    return Content("").join(cell(text, _WIDTHS[name], style) + " " for name, (text, style) in texts.items())


def _remarks(study: StudyRow) -> list[Content]:
    result = study.result
    replaced = result.replaces
    corrects = replaced and (
        replaced.other_patient or replaced.other_accession or replaced.verdict is not result.verdict
    )
    warnings = [
        "patient corrected since" if study.replaced_by else None,
        "correction" if corrects else None,
        "a series failed" if study.failed_series_id not in (None, study.series_id) else None,
        UNDELIVERED.get("held" if study.withheld else study.delivery or ""),
    ]
    reviewed = [plain(_JUDGEMENTS[study.judgement], DIM)] if study.judgement else []
    return [*(plain(text, WARN) for text in warnings if text), *reviewed]
