"""The process that holds the model. Intake goes on beside it, and outlives its crashes and hangs."""

import multiprocessing
import os
import signal
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from operator import methodcaller
from threading import Thread
from typing import Any, Concatenate

from appliance.domain.about import About
from appliance.errors import ClotwatchError
from appliance.reports.wording import describe_failure
from appliance.service.jobs import WorkerJobs
from appliance.service.logs import locate, start_logging
from engines.errors import EngineError

#: Building TensorRT engines on a small board takes minutes.
START_S = 1800
#: For a killed process to go, which it does not while it waits on a dead share or driver.
GRACE_S = 30
#: How often one job may crash or hang the worker.
MAX_ATTEMPTS = 3


class WorkerLostError(ClotwatchError):
    """The process died, or was killed for hanging. The next job starts another."""


class JobError(ClotwatchError):
    """The job raised an error. The message is fit for a user, and `place` for the log."""

    def __init__(self, reason: str, place: str, errno: int | None) -> None:
        super().__init__(reason, place, errno)
        self.reason, self.place, self.errno = reason, place, errno


class Worker[Held: WorkerJobs]:
    def __init__(
        self,
        open_jobs: Callable[[], AbstractContextManager[Held]],
        limit_s: float,
        thread: ThreadPoolExecutor,
    ) -> None:
        self._open_jobs, self._limit_s, self._thread = open_jobs, limit_s, thread
        self._running: tuple[BaseProcess, Connection] | None = None
        self._deadline: float | None = None
        #: What the latest process said of itself. It is None until the first has loaded the model.
        self.about: About | None = None
        #: Why the latest process could not load the model, if it could not.
        self.load_error: str | None = None
        #: Fails if the model cannot be loaded.
        self.ready: Future[About] = thread.submit(self._start)

    @property
    def stuck(self) -> bool:
        deadline = self._deadline
        return deadline is not None and time.monotonic() > deadline + GRACE_S

    def submit[**Arguments, Answer](
        self,
        job: Callable[Concatenate[Held, Arguments], Answer],
        /,
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Future[Answer]:
        """Queues a job for the worker, which does them one at a time, in order."""
        return self._thread.submit(self._call, methodcaller(job.__name__, *arguments, **keywords))

    def kill(self) -> None:
        if running := self._running:
            running[0].kill()

    def _start(self) -> About:
        # Not a fork: this process has threads.
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        process = context.Process(target=_work, args=(self._open_jobs, theirs), daemon=True)
        process.start()
        theirs.close()
        self._running = process, ours
        try:
            about: About = self._exchange(None, START_S)
        except Exception as error:
            self._end()
            self.load_error = describe_failure(error)
            raise
        self.about, self.load_error = about, None
        return about

    def _revive(self) -> None:
        if not (self._running and self._running[0].is_alive()):
            self._end()
            self._start()

    def _call(self, job: Callable[[Held], Any]) -> Any:
        self._revive()
        answer, self.about, needs_new_process = self._exchange(job, self._limit_s)
        if needs_new_process:
            self._end()
            with suppress(RuntimeError):  # The daemon is stopping.
                self._thread.submit(self._revive)
        if isinstance(answer, JobError):
            raise answer
        return answer

    def _exchange(self, request: object, limit_s: float) -> Any:
        assert self._running is not None
        process, pipe = self._running
        self._deadline = time.monotonic() + limit_s
        try:
            if request:
                pipe.send(request)
            if not pipe.poll(limit_s):
                self._end()
                raise WorkerLostError(f"took over {limit_s:g} s")
            answer = pipe.recv()
        except (EOFError, OSError) as error:
            self._end()
            raise WorkerLostError(f"ended the worker with code {process.exitcode}") from error
        finally:
            self._deadline = None
        if isinstance(answer, Exception):
            raise answer
        return answer

    def _end(self) -> None:
        if self._running:
            (process, pipe), self._running = self._running, None
            process.kill()
            process.join()
            pipe.close()


@contextmanager
def open_worker[Held: WorkerJobs](
    open_jobs: Callable[[], AbstractContextManager[Held]], limit_s: float
) -> Iterator[Worker[Held]]:
    thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="worker")
    worker = Worker(open_jobs, limit_s, thread)
    try:
        yield worker
    finally:
        thread.shutdown(wait=False, cancel_futures=True)
        worker.kill()


def _work[Held: WorkerJobs](open_jobs: Callable[[], AbstractContextManager[Held]], pipe: Connection) -> None:
    """Runs in the worker's process. It ignores signals, so that the daemon can let it finish a series."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    Thread(target=_end_with_daemon, daemon=True).start()
    start_logging()
    try:
        with open_jobs() as jobs:
            pipe.send(jobs.about)
            while True:
                pipe.send((_outcome(pipe.recv(), jobs), jobs.about, jobs.needs_new_process))
    except EOFError, ConnectionError:
        return
    except Exception as error:
        pipe.send(
            error
            if isinstance(error, EngineError)
            else ClotwatchError(f"The worker failed ({locate(error)}).")
        )


def _outcome[Held: WorkerJobs](job: Callable[[Held], object], jobs: Held) -> object:
    try:
        return job(jobs)
    except Exception as error:
        return JobError(describe_failure(error), locate(error), getattr(error, "errno", None))


def _end_with_daemon() -> None:
    if daemon := multiprocessing.parent_process():
        daemon.join()
        os._exit(1)
