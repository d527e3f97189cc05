"""Times the stages of one analysis, and reports their progress."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from time import perf_counter

#: Hears a stage's name, and how many of its steps are done out of how many.
Progress = Callable[[str, int, int], None]


class Stages:
    def __init__(self, on_progress: Progress | None = None) -> None:
        self.timings_ms: dict[str, int] = {}
        self._on_progress = on_progress or (lambda *_: None)

    @contextmanager
    def run(self, name: str) -> Iterator[Callable[[int, int], None]]:
        """Time the body of a `with`, which is given a function to report its steps to."""
        self._on_progress(name, 0, 1)
        start = perf_counter()
        try:
            yield partial(self._on_progress, name)
        finally:
            self.timings_ms[name] = round((perf_counter() - start) * 1000)
