"""The one thread that holds the model, so that intake goes on while a series is analysed."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Protocol

from appliance.imaging.series import Series
from appliance.results.result import Result


class Analyses(Protocol):
    """What the daemon needs of the pipeline."""

    @property
    def warnings(self) -> tuple[str, ...]: ...

    def analyse(self, series: Series, /) -> Result: ...


OpenAnalyser = Callable[[], AbstractContextManager[Analyses]]


class Worker:
    def __init__(self, thread: ThreadPoolExecutor, analyser: Analyses) -> None:
        self._thread = thread
        self._analyser = analyser
        self.warnings = analyser.warnings

    def submit(self, series: Series) -> Future[Result]:
        return self._thread.submit(self._analyser.analyse, series)


@contextmanager
def open_worker(open_analyser: OpenAnalyser) -> Iterator[Worker]:
    """A CUDA context belongs to a thread, so the same one opens, uses and closes the analyser."""
    with ThreadPoolExecutor(max_workers=1, thread_name_prefix="worker") as thread:
        resources = ExitStack()
        try:
            yield Worker(thread, thread.submit(lambda: resources.enter_context(open_analyser())).result())
        finally:
            thread.submit(resources.close).result()
