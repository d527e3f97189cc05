"""The jobs that the daemon can give its worker. This module loads no runtime, so the daemon can import it."""

from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Concatenate, Protocol

from appliance.domain.about import About
from appliance.domain.images import Place
from appliance.domain.result import Files, Result
from appliance.imaging.series import Series
from appliance.imaging.slices import Slice

if TYPE_CHECKING:
    from appliance.pipeline import Analyser


@dataclass(frozen=True)
class Outcome:
    """What an analysis sends back to the daemon."""

    result: Result
    #: Both are None for a series that gave no volume.
    evidence: bytes | None = None
    #: The images that went into the volume.
    places: frozenset[Place] | None = None


class WorkerJobs(Protocol):
    """What a worker asks of whatever it holds."""

    @property
    def about(self) -> About: ...

    @property
    def needs_new_process(self) -> bool:
        """Whether this process has lost the GPU for good, and has no series in hand."""


class AnalyserJobs:
    """The base of jobs that are done with one analyser, which answers the worker's questions."""

    def __init__(self, analyser: Analyser) -> None:
        self._analyser = analyser

    @property
    def about(self) -> About:
        return self._analyser.about

    @property
    def needs_new_process(self) -> bool:
        return self._analyser.needs_new_process


class Jobs(WorkerJobs, Protocol):
    def preload(self, images: list[Slice]) -> None:
        """Decodes compressed slices ahead of their analysis."""

    def analyse(self, series: Series) -> Outcome: ...

    def report(self, series: Series, result: Result, evidence: bytes | None, folder: Path) -> Files:
        """Writes the result's images and reports. Without evidence it gets a summary page alone."""


#: It is called in the worker's process, and so must pickle.
OpenJobs = Callable[[], AbstractContextManager[Jobs]]


class Submit(Protocol):
    """Has one of the methods of `Jobs` called in the worker: `submit(Jobs.analyse, series)`."""

    def __call__[**Arguments, Answer](
        self,
        job: Callable[Concatenate[Jobs, Arguments], Answer],
        /,
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Future[Answer]: ...
