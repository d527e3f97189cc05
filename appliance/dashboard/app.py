"""Puts the panels together, keeps them fresh, and passes on what is asked."""

from asyncio import Lock, to_thread
from pathlib import Path
from typing import ClassVar

from textual import on
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.timer import Timer
from textual.widgets import Footer, Input, OptionList, Static

from appliance.dashboard import feed
from appliance.dashboard.detail import Detail
from appliance.dashboard.detections import Detections, Layout, heading
from appliance.dashboard.health import Banner, HealthBar
from appliance.dashboard.help import Help
from appliance.dashboard.latency import LatencyPanel
from appliance.dashboard.queue import QueuePanel
from appliance.dashboard.review import Reviewing, describe_agreement
from appliance.domain.result import NOTICE
from appliance.errors import InputError
from appliance.ledger.reviews import Judgement
from appliance.ledger.studies import Filter, StudyRow
from appliance.service.logs import locate
from appliance.service.monitoring.health import Liveness
from appliance.service.requests import Action, ask, reveal

POLL_S = 0.5
#: The screen stands in a shared room.
NAMES_S = 60
#: The columns that a row loses to the frame and the scroll bar.
_FRAME_WIDTH = 5


class Dashboard(App[None]):
    CSS_PATH = "dashboard.tcss"
    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = "OptionList, VerticalScroll"
    VERTICAL_BREAKPOINTS = [(0, "-short"), (36, "-tall")]  # noqa: RUF012 - Textual's own declaration
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("a", "acknowledge", "Acknowledge"),
        Binding("v", "review", "Review"),
        Binding("r", "retry", "Retry"),
        Binding("s", "resend", "Resend"),
        Binding("slash", "search", "Search"),
        Binding("f", "filter", "Filter"),
        Binding("n", "names", "Names"),
        Binding("question_mark", "help", "Help"),
        Binding("q", "quit", "Quit"),
        Binding("t", "toggle_dark", show=False),
        Binding("escape", "end_search", show=False),
    ]

    def __init__(self, state: Path) -> None:
        super().__init__()
        self._state, self._filter = state, Filter.ALL
        self._hide_names: Timer | None = None
        #: The series whose names the audit has been told of, since names were last switched on.
        self._revealed: set[int] = set()
        self._work: feed.Work | None = None
        self._shown: object = None
        self._polling = Lock()
        self._health, self._queue, self._latency = HealthBar(), QueuePanel(), LatencyPanel()
        self._trouble, self._alert = Banner(id="trouble"), Banner(id="alert")
        self._frame, self._detections = Vertical(id="detections"), Detections()
        self._heading, self._agreement = Static(id="heading"), Banner(id="agreement")
        self._search = Input(placeholder="Accession, name, ID, date or #series", compact=True)

    def compose(self) -> ComposeResult:
        yield from (
            self._health,
            self._trouble,
            self._alert,
            Horizontal(self._queue, self._latency, id="panels"),
        )
        with self._frame:
            self._frame.border_subtitle = NOTICE
            yield from (self._search, self._heading, self._detections, self._agreement)
        yield Footer(compact=True)

    def on_mount(self) -> None:
        self.call_after_refresh(self.poll)
        self.set_interval(POLL_S, self.poll)

    @on(Input.Changed)
    async def poll(self) -> None:
        async with self._polling:
            try:
                await self._update()
            except (InputError, OSError) as error:
                self._shown = None
                self._show_trouble(f"What is shown is out of date. {error}")

    async def _update(self) -> None:
        pulse, search = feed.read_pulse(self._state), self._search.value.strip()
        wanted = pulse.version, search, self._filter, bool(self._hide_names), self.size, self.screen
        changed = wanted != self._shown
        if changed or self._work is None:
            work = await to_thread(feed.read_work, self._state, search, self._filter)
            await self._show_work(work)
            self._work, self._shown = work, wanted
        if changed or self._work.queue:
            self._queue.show(self._work)
        self._health.show(pulse, self._work.pending, self._work.held)
        self._show_trouble(pulse.health.trouble, stale=pulse.health.liveness is not Liveness.RUNNING)

    async def _show_work(self, work: feed.Work) -> None:
        if work.unacknowledged and work.latest_alert > (self._work.latest_alert if self._work else 0):
            self.bell()
        count = work.unacknowledged
        self._alert.show(
            f"! {count} suspected stud{'ies' if count > 1 else 'y'} to acknowledge" if count else None
        )
        self._latency.show(work.latency)
        self._frame.border_title = f"Detections: {self._filter.label}{'' if work.studies else ' (none)'}"
        self._agreement.show(describe_agreement(work.agreement))
        screen = self.screen if isinstance(self.screen, Detail | Reviewing) else None
        names = self._reveal([*work.studies, *([screen.study] if screen else [])])
        self._heading.update(heading(names=names))
        self._detections.show(work.studies, Layout(names, self.size.width - _FRAME_WIDTH))
        if screen:
            await self._show_study(screen, work, names=names)

    async def _show_study(self, screen: Detail | Reviewing, work: feed.Work, *, names: bool) -> None:
        study = next((study for study in work.studies if study.key == screen.study.key), screen.study)
        details = await to_thread(feed.read_details, self._state, study)
        if screen.is_current and isinstance(screen, Reviewing):
            screen.show(study, details.reviews, work.agreement)
        elif screen.is_current and isinstance(screen, Detail):
            await screen.show(study, details, names=names)

    def _reveal(self, studies: list[StudyRow]) -> bool:
        """Returns whether names may be shown. None is shown before the audit has been told of it."""
        if self._hide_names:
            series_ids = {study.series_id for study in studies}
            try:
                reveal(self._state, series_ids - self._revealed)
                self._revealed |= series_ids
            except InputError as error:
                self._complain(f"Names stay hidden. {error}")
                self._end_names()
        return self._hide_names is not None

    def _end_names(self) -> None:
        if timer := self._hide_names:
            timer.pause()
        self._hide_names, self._revealed = None, set()

    def _complain(self, sentence: str) -> None:
        self.notify(sentence, severity="error", markup=False)

    def _show_trouble(self, sentence: str | None, *, stale: bool = True) -> None:
        if sentence and not self._trouble.display and self._work:
            self.bell()
        self._trouble.show(sentence and f"✗ {sentence}")
        self._frame.set_class(bool(sentence) and stale, "-stale")

    @on(OptionList.OptionSelected, "Detections")
    async def _open(self) -> None:
        if study := self._detections.selected:
            await self._enter(Detail(study))

    async def _enter(self, screen: Detail | Reviewing) -> None:
        """Opens a study. An alert can be read even if the audit cannot be written, as on a full disk."""
        if not isinstance(self.screen, Detail):
            await self._ask(Action.OPEN, screen.study.result_id)
        await self.push_screen(screen)
        await self.poll()

    @property
    def _chosen(self) -> StudyRow | None:
        return self.screen.study if isinstance(self.screen, Detail) else self._detections.selected

    async def action_review(self) -> None:
        if study := self._chosen:
            await self._enter(Reviewing(study))

    async def action_judge(self, judgement: str) -> None:
        """Reviews what is under the cursor, except that a missed embolus is always the study's."""
        if isinstance(screen := self.screen, Reviewing):
            finding = [screen.finding_id] if screen.finding_id and judgement != Judgement.MISSED else []
            await self._ask(Action.REVIEW, screen.study.result_id, judgement, *finding)

    async def action_acknowledge(self) -> None:
        if study := self._chosen:
            await self._ask(Action.ACKNOWLEDGE, study.result_id)

    async def action_resend(self) -> None:
        if (study := self._chosen) and await self._ask(Action.RESEND, study.result_id):
            self.notify("Asked to send it again to where it is filed. Its details show the outcome.")

    async def action_retry(self) -> None:
        """Retries a failed series of the study, or else the one that its verdict rests on."""
        if (study := self._chosen) and await self._ask(
            Action.RETRY, study.failed_series_id or study.series_id
        ):
            self.notify("Asked to analyse it again.")

    async def _ask(self, action: Action, target: int, *payload: str) -> bool:
        try:
            ask(self._state, action, target, *payload)
        except InputError as error:
            self._complain(str(error))
            return False
        self._shown = None
        await self.poll()
        return True

    async def action_filter(self) -> None:
        filters = list(Filter)
        self._filter = filters[(filters.index(self._filter) + 1) % len(filters)]
        await self.poll()

    async def action_names(self) -> None:
        if self._hide_names:
            self._end_names()
        else:
            self._hide_names = self.set_timer(NAMES_S, self.action_names)
        await self.poll()

    def action_search(self) -> None:
        self._search.display = True
        self._search.focus()

    @on(Input.Submitted)
    def _leave_search(self) -> None:
        self._detections.focus()

    def action_end_search(self) -> None:
        self._search.value, self._search.display = "", False
        self._detections.focus()

    def action_help(self) -> None:
        self.push_screen(Help())

    def _fatal_error(self) -> None:
        """Reports a crash in one line, as Textual would print local variables with patients' names."""
        self.panic(f"Internal error ({locate(self._exception or Exception())}); please report it.")
