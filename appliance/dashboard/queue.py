"""The series that are on their way to a verdict."""

from textual.content import Content
from textual.widgets import Static

from appliance.dashboard.feed import Work
from appliance.dashboard.text import DIM, age, cell, plain

_STATES = {
    "receiving": ("↓ receiving", "$text-primary"),
    "queued": ("… queued", DIM),
    "running": ("▶ running", "bold $text-accent"),
}


class QueuePanel(Static):
    def show(self, work: Work) -> None:
        self.border_title = f"Queue ({work.queued})" if work.queued else "Queue"
        room = max(self.content_size.height, 2)
        shown = work.queue[: room if work.queued <= room else room - 1]
        width = min(max(self.content_size.width - 27, 8), 24)
        lines = [
            Content(" ").join(
                (
                    cell(series.accession or f"series {series.id}", width),
                    cell(_STATES[series.state][0], 11, _STATES[series.state][1]),
                    plain(f"{series.slices:>4} sl {age(series.first_file_at):>5}"),
                )
            )
            for series in shown
        ]
        if work.queued > len(shown):
            lines.append(plain(f"and {work.queued - len(shown)} more", DIM))
        self.update(Content("\n").join(lines or [plain("Nothing is waiting.", DIM)]), layout=False)
