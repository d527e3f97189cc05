"""The studies, with those that need someone on top."""

from textual.content import Content
from textual.widgets import OptionList
from textual.widgets.option_list import Option

from appliance.dashboard.text import ALARM, DIM, VERDICT_STYLES, WARN, cell, minute, plain
from appliance.domain.result import Verdict
from appliance.ledger.studies import StudyRow
from appliance.reports.wording import UNDELIVERED, VERDICT_LABELS, describe_total

_WIDTHS = {"": 3, "Verdict": 16, "Accession": 16, "Scanned": 11, "Patient": 22}


def heading(*, names: bool) -> Content:
    titles = (cell(title, width) for title, width in _WIDTHS.items() if names or title != "Patient")
    return Content(" ").join([*titles, Content("Details")])


class Detections(OptionList):
    def __init__(self) -> None:
        super().__init__()
        self._studies: list[StudyRow] = []
        self._names = False

    @property
    def selected(self) -> StudyRow | None:
        return None if self.highlighted is None else self._studies[self.highlighted]

    def show(self, studies: list[StudyRow], *, names: bool) -> None:
        """The cursor stays on its study, so that a new arrival never takes a key meant for another."""
        if (studies, names) == (self._studies, self._names):
            return
        chosen, offset = self.selected, self.scroll_y
        self._studies, self._names = studies, names
        self.set_options(Option(_row(study, names=names)) for study in studies)
        if studies:
            self.scroll_y = offset
            self.highlighted = next(
                (i for i, study in enumerate(studies) if chosen and study.key == chosen.key), 0
            )


def _row(study: StudyRow, *, names: bool) -> Content:
    result = study.result
    mark = ("NEW", ALARM) if study.needs_acknowledging else ("✓" * bool(study.acknowledged_by), DIM)
    texts = {
        "": mark,
        "Verdict": (VERDICT_LABELS[result.verdict], VERDICT_STYLES.get(result.verdict, "")),
        "Accession": (result.accession or f"series {study.series_id}", "bold"),
        "Scanned": (
            study.scanned_at[5:] or minute(result.finished_at),
            "" if study.scanned_at else f"italic {DIM}",
        ),
        **({"Patient": (study.patient.display_name, "")} if names else {}),
    }
    cells = [cell(text, _WIDTHS[title], style) for title, (text, style) in texts.items()]
    return Content(" ").join([*cells, plain("; ", DIM).join(_remarks(study))])


def _remarks(study: StudyRow) -> list[Content]:
    result = study.result
    warnings = [
        "patient corrected since" if study.replaced_by else None,
        "correction"
        if result.replaces
        and (result.replaces.other_patient or result.replaces.verdict is not result.verdict)
        else None,
        "a series failed" if study.failed_series_id not in (None, study.series_id) else None,
        UNDELIVERED.get(study.delivery or ""),
    ]
    found = [plain(describe_total(result))] if result.verdict is Verdict.SUSPECTED else []
    rest = [result.reason, *result.limitations, "phantom" * result.phantom]
    return [
        *(plain(text, WARN) for text in warnings if text),
        *found,
        *(plain(text, DIM) for text in rest if text),
    ]
