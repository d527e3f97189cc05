"""How long verdicts take, from a series' last file."""

from textual.app import ComposeResult
from textual.containers import Vertical
from textual.content import Content
from textual.widgets import Sparkline, Static

from appliance.dashboard.text import ALARM, DIM, GOOD, plain
from appliance.ledger.figures import BUDGET_S, Latency, quantile


class LatencyPanel(Vertical):
    def compose(self) -> ComposeResult:
        self.border_title = f"Latency (budget {BUDGET_S} s)"
        yield Static(id="quantiles")
        yield Sparkline()
        yield Static(id="stages")

    def show(self, latency: Latency) -> None:
        seconds = latency.seconds
        sparkline = self.query_one(Sparkline)
        sparkline.display = bool(seconds)
        # From zero, or the least of ten like times would look like none at all.
        sparkline.data = [0] * (max(sparkline.size.width, 30) - len(seconds) or 1) + seconds
        if not seconds:
            self.query_one("#quantiles", Static).update(plain("No verdict yet.", DIM))
            return
        named = {"latest": seconds[-1], "median": quantile(seconds, 0.5), "p95": quantile(seconds, 0.95)}
        self.query_one("#quantiles", Static).update(Content(" ").join(_time(*each) for each in named.items()))
        stages = (
            plain(f"{stage} ", DIM) + f"{quantile(taken, 0.5):.1f}" for stage, taken in latency.stages.items()
        )
        self.query_one("#stages", Static).update(Content("  ").join(stages))


def _time(name: str, seconds: float) -> Content:
    late = seconds > BUDGET_S
    shown = f"{seconds:.0f}s{'!' * late}" if seconds >= 10 else f"{seconds:.1f}s"
    return plain(f"{name} ", DIM) + plain(shown, ALARM if late else f"bold {GOOD}")
