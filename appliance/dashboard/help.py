"""The keys, and what the verdicts mean."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Static

_TEXT = """\
[b]enter[/]  Open the study, as a click does
[b]a[/]      Acknowledge it, under your user name
[b]v[/]      Review it: right, wrong, or an embolus missed
[b]r[/]      Analyse its series again
[b]s[/]      Send its result to the PACS and the worklist again
[b]/[/]      Search by accession, name, ID, date or #series
[b]f[/]      Filter by verdict, or by what is undelivered
[b]n[/]      Show patients' names, for a minute
[b]t[/]      Light or dark
[b]q[/]      Quit; the daemon goes on

[b $text-error]! SUSPECTED[/]       Tell the radiologist now
o not detected    No all-clear: the scan is still to be read
[$text-warning]? not assessable[/]  Open it for the cause, and what to do
[$text-muted]- skipped[/]         No angiogram

Opening a study and showing names go into the audit.
A time in italics is the result's: the scan states none."""


class Help(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q,question_mark", "dismiss")]

    def compose(self) -> ComposeResult:
        with VerticalScroll() as frame:
            frame.border_title, frame.border_subtitle = "Help", "esc to close"
            yield Static(_TEXT)

    def on_click(self) -> None:
        self.dismiss()
