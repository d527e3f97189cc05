"""Warm timings of the pipeline and of single engines, which the benchmarks use too."""

from statistics import median
from time import perf_counter

from appliance.analysis.stages import Stages
from appliance.imaging.volume import Volume
from appliance.pipeline import Analyser, Assessment
from engines.arrays import to_host
from engines.errors import BackendError
from engines.runner import Runner


def time_volume(analyser: Analyser, volume: Volume, repeats: int) -> tuple[Assessment, dict[str, int]]:
    """What was seen, and median milliseconds by stage and in `total`. `first` is the run that warms up."""
    runs = []
    for _ in range(repeats + 1):
        stages, start = Stages(), perf_counter()
        seen = analyser.examine(volume, stages)
        if seen.gpu_fault:
            raise BackendError(seen.gpu_fault)
        runs.append({"total": 1000 * (perf_counter() - start), **stages.timings_ms})
    medians = {stage: round(median(run[stage] for run in runs[1:])) for stage in runs[0]}
    return seen, {"first": round(runs[0]["total"]), **medians}


def time_tile(runner: Runner, repeats: int) -> float:
    """Median milliseconds for a runner that is warm. Fetching one value waits for the GPU to finish."""
    seconds = []
    for _ in range(repeats):
        start = perf_counter()
        to_host(runner.run()[0, 0, 0, :1])
        seconds.append(perf_counter() - start)
    return round(1000 * median(seconds), 2)
