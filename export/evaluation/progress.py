"""The progress of a long run, with the time left: a bar on a terminal, and otherwise a line now and then."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

from appliance.analysis.stages import Progress
from appliance.terminal.progress import progress_bar

LINE_EVERY_S = 30


@contextmanager
def progress_with_time_left(title: str) -> Iterator[Progress]:
    started = said = monotonic()
    with progress_bar(title) as show:

        def report(what: str, done: int, total: int) -> None:
            nonlocal said
            now, text = monotonic(), f"{done:,} of {total:,} {what}"
            if done:
                text += f", about {describe_duration((now - started) / done * (total - done))} left"
            show(text, done, total)
            if not sys.stderr.isatty() and now - said >= LINE_EVERY_S:
                said = now
                print(f"{title}: {text}", file=sys.stderr, flush=True)

        yield report


def describe_duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"
