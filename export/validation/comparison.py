"""Compares each shadow model with the model in service, on the studies that both have judged."""

from collections import Counter
from collections.abc import Mapping, Sequence

import msgspec
from scipy.stats import binomtest

from appliance.domain.policy import best_result
from appliance.domain.result import NOTICE, Verdict
from appliance.ledger.database import Connection
from appliance.ledger.shadows import ShadowedStudy, read_shadowed, shadow_models
from export.validation.figures import Accuracy
from export.validation.outcomes import agreement_of
from export.validation.reviews import Label, reviewed_studies

_RIGHT = ("true_positive", "true_negative")


class TwoVerdicts(msgspec.Struct, frozen=True, kw_only=True):
    #: The number that the dashboard and `clotwatch status` show.
    series: int
    accession: str
    live: Verdict
    shadow: Verdict
    #: What the review says, or None.
    has_embolus: bool | None


class Comparison(msgspec.Struct, frozen=True, kw_only=True):
    #: Each is a name and a version. The model in service may have changed meanwhile.
    shadow_model: str
    live_models: tuple[str, ...]
    studies: int
    #: The number of studies by the live verdict, then by the shadow's.
    verdicts: dict[Verdict, dict[Verdict, int]]
    #: Over the studies that were reviewed.
    live: Accuracy
    shadow: Accuracy
    only_live_right: int
    only_shadow_right: int
    #: That of McNemar's exact test on those two counts.
    p_value: float
    disagreements: tuple[TwoVerdicts, ...]
    notice: str = NOTICE


def compare_shadows(db: Connection) -> list[Comparison]:
    labels = reviewed_studies(db)
    shadowed = ((f"{name} {version}", read_shadowed(db, version)) for name, version in shadow_models(db))
    return [_compare(model, studies, labels) for model, studies in shadowed if studies]


def _compare(model: str, studies: Sequence[ShadowedStudy], labels: Mapping[str, Label]) -> Comparison:
    pairs = [
        TwoVerdicts(
            series=study.series_id,
            accession=study.live.accession,
            live=study.live.verdict,
            shadow=best_result(study.shadows).verdict,
            has_embolus=labels[study.key][1] if study.key in labels else None,
        )
        for study in studies
    ]
    reviewed = [(pair, pair.has_embolus) for pair in pairs if pair.has_embolus is not None]
    live = [(agreement_of(pair.live, has_embolus=truth), truth) for pair, truth in reviewed]
    shadow = [(agreement_of(pair.shadow, has_embolus=truth), truth) for pair, truth in reviewed]
    right = Counter((a in _RIGHT, b in _RIGHT) for (a, _), (b, _) in zip(live, shadow, strict=True))
    only_live, only_shadow = right[True, False], right[False, True]
    counts = Counter((pair.live, pair.shadow) for pair in pairs)
    return Comparison(
        shadow_model=model,
        live_models=tuple(sorted({f"{study.live.model} {study.live.model_version}" for study in studies})),
        studies=len(pairs),
        verdicts={first: {second: counts[first, second] for second in Verdict} for first in Verdict},
        live=Accuracy.of(live),
        shadow=Accuracy.of(shadow),
        only_live_right=only_live,
        only_shadow_right=only_shadow,
        p_value=float(binomtest(only_live, only_live + only_shadow).pvalue) if only_live + only_shadow else 1,
        disagreements=tuple(pair for pair in pairs if pair.live is not pair.shadow),
    )
