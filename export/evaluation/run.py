"""Runs models over labelled cases, through the appliance's own pipeline."""

from collections.abc import Iterator, Mapping, Sequence

from appliance.analysis.stages import Progress
from appliance.errors import InputError, NotCandidateError, UnreadableSeriesError
from appliance.pipeline import Analyser, open_analyser
from appliance.terminal.output import warn
from engines.model import Manifest, load_model
from export.datasets import Case
from export.evaluation.pooling import pool
from export.evaluation.report import Report
from export.evaluation.scoring import ScanScore, score_scan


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
        seen = analyser.examine(scan.volume)
        warn([seen.gpu_fault] if seen.gpu_fault else [])
        scores.append(score_scan(case.name, scan, seen, model=model, trained_on=trained_on))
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


def choose_model(case: Case, manifests: Mapping[str, Manifest], *, include_trained: bool) -> str | None:
    """The first model that never saw the case. If all did: None, or with `include_trained` the first."""
    unseen = (model for model, manifest in manifests.items() if case.name not in manifest.training_cases)
    return next(unseen, next(iter(manifests)) if include_trained else None)


def _with_analysers(chosen: dict[Case, str | None], backend: str) -> Iterator[tuple[Case, str, Analyser]]:
    """The cases model by model, so that each model is loaded once and only one is in memory."""
    for model in dict.fromkeys(filter(None, chosen.values())):
        with open_analyser(model, backend) as analyser:
            cases = [case for case in chosen if chosen[case] == model]
            warn([*analyser.warnings, *_lenders_that_saw(cases, load_model(model).manifest)])
            yield from ((case, model, analyser) for case in cases)


def _lenders_that_saw(cases: Sequence[Case], manifest: Manifest) -> Iterator[str]:
    for network, lender in manifest.borrowed.items():
        if seen := {case.name for case in cases}.intersection(load_model(lender).manifest.training_cases):
            yield f"The {network} network that {manifest.name} borrows trained on {len(seen)} of the cases."
