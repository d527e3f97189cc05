"""Runs models over labelled cases, through the appliance's own pipeline."""

from collections.abc import Iterator, Sequence

from appliance.cli.output import warn
from appliance.errors import InputError, NotCandidateError, UnreadableSeriesError
from appliance.pipeline import Analyser, Progress, open_analyser
from engines.model import load_model
from export.datasets import Case
from export.evaluation.pooling import pool
from export.evaluation.report import Report
from export.evaluation.scoring import ScanScore, score_scan
from export.evaluation.selection import choose_model


def evaluate_cases(
    cases: Sequence[Case],
    models: Sequence[str],
    backend: str = "auto",
    *,
    include_trained: bool = False,
    on_progress: Progress = lambda *_: None,
) -> Report:
    """Score each case with the first model that did not train on it, and pool the scores."""
    manifests = {model: load_model(model).manifest for model in models}
    chosen = {case: choose_model(case, manifests, include_trained=include_trained) for case in cases}
    left_out = {case.name: "used in training" for case, model in chosen.items() if model is None}
    if len(left_out) == len(cases):
        raise InputError(
            "every case was used in training; give other data, another model or --include-trained"
        )
    scores: list[ScanScore] = []
    for case, model, analyser in _with_analysers(chosen, backend):
        on_progress(case.name, len(scores) + len(left_out), len(cases))
        try:
            scan = case.load()
        except (NotCandidateError, UnreadableSeriesError) as error:
            left_out[case.name] = str(error).removeprefix(f"{case.name}: ")
            continue
        trained_on = case.name in manifests[model].training_cases
        scores.append(
            score_scan(case.name, scan, analyser.examine(scan.volume), model=model, trained_on=trained_on)
        )
    if not scores:
        raise InputError("no case could be scored: " + "; ".join(map(": ".join, left_out.items())))
    return Report(
        models={score.model: manifests[score.model].operating_point for score in scores},
        includes_trained=any(score.trained_on for score in scores),
        summary=pool(scores),
        scans=tuple(sorted(scores, key=lambda score: score.name)),
        left_out=left_out,
        credit=tuple(sorted({case.credit for case in cases if case.credit and case.name not in left_out})),
    )


def _with_analysers(chosen: dict[Case, str | None], backend: str) -> Iterator[tuple[Case, str, Analyser]]:
    """The cases model by model, so that each model is loaded once and only one is in memory."""
    for model in dict.fromkeys(filter(None, chosen.values())):
        with open_analyser(model, backend) as analyser:
            warn(analyser.warnings)
            yield from ((case, model, analyser) for case in chosen if chosen[case] == model)
