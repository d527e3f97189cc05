"""Runs models over labelled cases, through the appliance's own pipeline."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from appliance.analysis.stages import Progress
from appliance.errors import ClotwatchError, InputError
from appliance.pipeline import Analyser, open_analyser
from appliance.service.logs import locate
from appliance.terminal.output import warn
from engines.model import Manifest, Model, load_model
from export.datasets import Case
from export.evaluation.journal import Journal
from export.evaluation.pooling import pool
from export.evaluation.report import Report
from export.evaluation.scoring import ScanScore, score_scan


def evaluate_cases(
    cases: Sequence[Case],
    models: Sequence[str],
    backend: str = "auto",
    *,
    threshold: float | None = None,
    include_trained: bool = False,
    out: Path | None = None,
    on_progress: Progress = lambda *_: None,
) -> Report:
    """Scores each case with the first model that did not train on it, and pools the scores.

    A case that cannot be scored is left out. The scores are kept in `out`, and a later call resumes there.
    """
    loaded = {model: load_model(model).with_threshold(threshold) for model in models}
    manifests = {name: model.manifest for name, model in loaded.items()}
    chosen = {case: choose_model(case, manifests, include_trained=include_trained) for case in cases}
    left_out = {case.name: "used in training" for case, model in chosen.items() if model is None}
    if len(left_out) == len(cases):
        raise InputError(
            "every case was used in training; give other data, another model or --include-trained"
        )
    with ExitStack() as stack:
        journal = Journal(out or Path(stack.enter_context(TemporaryDirectory())), ScanScore)
        keys = {
            case: journal.key(loaded[model], [case.name, model], case.files())
            for case, model in chosen.items()
            if model
        }
        scores = {case: score for case, key in keys.items() if (score := journal.get(key))}
        pending = {case: model for case, model in chosen.items() if model and case not in scores}
        for done, (case, model, analyser) in enumerate(_with_analysers(pending, loaded, backend, threshold)):
            on_progress("cases", done, len(pending))
            try:
                scores[case] = _score(case, model, analyser, manifests[model])
            except Exception as error:
                cause = str(error) if isinstance(error, ClotwatchError) else f"it failed ({locate(error)})"
                left_out[case.name] = cause.removeprefix(f"{case.name}: ")
                warn([f"{case.name} is left out: {left_out[case.name]}."])
            else:
                journal.put(keys[case], scores[case])
    if not scores:
        raise InputError("no case could be scored: " + "; ".join(map(": ".join, left_out.items())))
    ordered = sorted(scores.values(), key=lambda score: score.name)
    return Report(
        models={score.model: manifests[score.model].operating_point for score in ordered},
        includes_trained=any(score.trained_on for score in ordered),
        summary=pool(ordered),
        scans=tuple(ordered),
        left_out=left_out,
        credit=tuple(sorted({case.credit for case in scores if case.credit})),
    )


def choose_model(case: Case, manifests: Mapping[str, Manifest], *, include_trained: bool) -> str | None:
    """The first model that never saw the case. If all did: None, or with `include_trained` the first."""
    unseen = (model for model, manifest in manifests.items() if case.name not in manifest.training_cases)
    return next(unseen, next(iter(manifests)) if include_trained else None)


def _score(case: Case, model: str, analyser: Analyser, manifest: Manifest) -> ScanScore:
    scan = case.load()
    seen = analyser.examine(scan.volume)
    warn([seen.gpu_fault] if seen.gpu_fault else [])
    return score_scan(case.name, scan, seen, model=model, trained_on=case.name in manifest.training_cases)


def _with_analysers(
    chosen: Mapping[Case, str], loaded: Mapping[str, Model], backend: str, threshold: float | None
) -> Iterator[tuple[Case, str, Analyser]]:
    """The cases model by model, so that each model is loaded once and only one is in memory."""
    for model in dict.fromkeys(chosen.values()):
        with open_analyser(model, backend, threshold) as analyser:
            cases = [case for case in chosen if chosen[case] == model]
            warn([*analyser.warnings, *_lenders_that_saw(cases, loaded[model])])
            yield from ((case, model, analyser) for case in cases)


def _lenders_that_saw(cases: Sequence[Case], model: Model) -> Iterator[str]:
    name = model.manifest.name
    for network, lender in model.lenders.items():
        if seen := {case.name for case in cases}.intersection(load_model(lender).manifest.training_cases):
            yield f"The {network} network that {name} borrows trained on {len(seen)} of the cases."
