"""The top of the screen: is it alive, on what, and is anything in its way."""

from textual.content import Content
from textual.widgets import Static

from appliance.dashboard.feed import Pulse
from appliance.dashboard.text import ALARM, DIM, GOOD, WARN, minute, plain
from appliance.service.monitoring.health import Liveness

#: A warning comes well before the daemon starts to prune, which by default is at 4.
LOW_DISK_GB = 10
_LAMPS = {
    Liveness.RUNNING: ("● running", f"bold {GOOD}"),
    Liveness.STARTING: ("◌ starting", f"bold {WARN}"),
    Liveness.STALLED: ("✗ STALLED", ALARM),
    Liveness.STOPPED: ("✗ STOPPED", ALARM),
}
_UNWELL = "! running, UNWELL", f"bold {WARN}"
_BETWEEN = Content.styled(" · ", DIM)


class HealthBar(Static):
    def show(self, pulse: Pulse, pending: int, held: int) -> None:
        liveness, beat = pulse.health.liveness, pulse.health.beat
        alive = liveness in (Liveness.RUNNING, Liveness.STARTING)
        since = f" since {minute(beat.started_at if alive else beat.at)}" if beat else ""
        lamp = _UNWELL if liveness is Liveness.RUNNING and pulse.health.faults else _LAMPS[liveness]
        first = [plain("Clotwatch  ", "bold") + plain(*lamp) + plain(since, DIM)]
        if beat and beat.about:
            first.append(plain(f"model {beat.about.model} on {beat.about.backend}"))
        second = [plain(f"disk {pulse.free_gb:,.0f} GB free", WARN * (pulse.free_gb < LOW_DISK_GB))]
        if beat and alive:
            second.append(
                plain("inbox reachable") if beat.inbox_reachable else plain("INBOX UNREACHABLE", ALARM)
            )
        second.append(plain(f"{pending} to deliver", WARN * bool(pending)))
        if held:
            second.append(plain(f"{held} held back", WARN))
        if gpu := beat and alive and beat.gpu:
            second.append(plain(f"GPU {gpu.percent}% {gpu.used_gb:.1f}/{gpu.total_gb:.0f} GB"))
        content = Content("\n").join([_BETWEEN.join(first), _BETWEEN.join(second)])
        if not (isinstance(self.content, Content) and content.is_same(self.content)):
            self.update(content)


class Banner(Static):
    """A line across the screen, which is hidden while there is nothing to say."""

    def show(self, sentence: str | None) -> None:
        self.display = bool(sentence)
        if sentence and plain(sentence) != self.content:
            self.update(plain(sentence))
