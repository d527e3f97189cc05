"""Trains the networks of a run and its folds: side by side on a GPU, which one alone leaves half idle."""

import multiprocessing
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, wait
from contextlib import suppress
from queue import Empty
from typing import Any

import torch

from appliance.analysis.stages import Progress

#: What a network takes with its scans, at most.
GPU_BYTES_PER_JOB = 8 * 2**30

#: Trains one network, and tells of its progress.
Job = Callable[[Progress], None]


def run_jobs(jobs: Sequence[Job], device: torch.device, on_progress: Progress) -> None:
    workers = min(len(jobs), os.cpu_count() or 1, _room_for_jobs(device))
    if workers < 2:
        for job in jobs:
            job(on_progress)
        return
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(workers, context, max_tasks_per_child=1) as pool:
        reports = manager.Queue()
        running = {pool.submit(_run_job, job, reports) for job in jobs}
        while running:
            with suppress(Empty):
                on_progress(*reports.get(timeout=1))
            ended, running = wait(running, timeout=0)
            if failure := next(filter(None, (future.exception() for future in ended)), None):
                # The others go on from their checkpoints when the command is repeated.
                pool.terminate_workers()
                raise failure


def _room_for_jobs(device: torch.device) -> int:
    if device.type != "cuda":
        return 1
    return int(torch.cuda.get_device_properties(device).total_memory // GPU_BYTES_PER_JOB)


def _run_job(job: Job, reports: Any) -> None:
    torch.set_num_threads(1)
    job(lambda *report: reports.put(report))
