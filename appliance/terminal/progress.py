"""The progress bar: on standard error, only on a terminal, and gone when the work is."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[str, int, int], None]]:
    """Gives a function that takes the stage's name, the steps done and the steps in all."""
    with Progress(
        SpinnerColumn(),
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        disable=not sys.stderr.isatty(),
        transient=True,
        redirect_stdout=False,
    ) as progress:
        task = progress.add_task(title, total=None)

        def show(stage: str, done: int, total: int) -> None:
            # A task that has once been full counts as finished, which would stop its clock and spinner.
            progress.update(task, description=f"{title}: {stage}", completed=done, total=total + 0.01)

        yield show
