"""The study policy: what is recorded of a study, and what is sent.

`decide` is the only way in which a verdict or a delivery comes about. It reads no file, clock or database.
Under any order of arrivals, analyses, sends and crashes, it keeps these rules.

1. Every series that was seen ends in a result or a visible failure.
2. A study has one current verdict: `suspected` over `not_detected` over `not_assessable`.
3. `suspected` is withdrawn only by a sound analysis of at least the same images, or by a patient
   correction. Fewer, stray or unreadable images never do it.
4. A correction of name, ID or accession number is nearly all of the same images under the new identity.
   A shared UID alone is not one. The identity that arrived last wins, whichever analysis ends last.
5. Nothing more is sent under an identity that was corrected away, but the notice that says so.
6. A withdrawal names what that destination was really sent.
7. No result waits behind an older one that it replaces, or behind another study's failure.
8. `not_detected` never goes out for a transfer that is known to be unfinished: aborted, or still open
   with the stack ending inside lung.

This file decides the verdicts. `corrections` decides whose images they are, and `dispatch` who is told.
"""

from collections.abc import Sequence
from copy import copy

from msgspec.structs import replace

from appliance.domain import corrections, dispatch
from appliance.domain.findings import keep_ids
from appliance.domain.history import (
    Acknowledged,
    Arrived,
    Attempted,
    Event,
    History,
    Judged,
    SeriesRecord,
    StudyRecord,
    Subscriber,
)
from appliance.domain.identity import is_unique
from appliance.domain.images import NEARLY_ALL, Image, Images, contradict
from appliance.domain.result import NO_FILES, Replaced, Result, Verdict
from appliance.domain.states import Transfer

#: From the lowest to the highest.
RANKS = (Verdict.SKIPPED, Verdict.NOT_ASSESSABLE, Verdict.NOT_DETECTED, Verdict.SUSPECTED)

UNFINISHED = {
    Transfer.BROKEN: "the transfer broke off, so slices may be missing",
    Transfer.OPEN: "the sender had not ended the transfer, so slices may be missing",
}
NO_ANGIOGRAM = (
    "the study shows a chest, but none of its series could be analysed; "
    "send the thin axial slices of the angiogram"
)
OVERWRITTEN = "some of its files were removed or overwritten before they were analysed; send the series again"
AWAITING_ANALYSIS = "it was corrected, and is being analysed again"
#: Stands for an image that came before the ledger kept checksums.
_UNRECORDED = Image("unknown", 0, "")


def decide(before: History, event: Event, subscribers: Sequence[Subscriber]) -> History:
    """Returns the history as it is after the event: what is new in it is to be recorded and sent."""
    history = _working_copy(before)
    match event:
        case Arrived():
            _take_in(history, history.series[event.series_id], event.images)
        case Judged():
            _judge(history, history.series[event.series_id], event)
        case Attempted():
            dispatch.note_attempt(history, event)
        case Acknowledged() if study := history.studies.get(history.study):
            study.acknowledged |= study.result.verdict is event.verdict
    affected = sorted(corrections.linked_studies(before) | corrections.linked_studies(history))
    news = {key for key in affected if _choose_verdict(history, key)}
    dispatch.plan(history, event, affected, news, subscribers)
    return history


def best_result(results: Sequence[Result]) -> Result:
    """A study's result, given those of its series with the most suitable series first (rule 2).

    A chest of which nothing could be analysed is `not_assessable`, since nobody hears of `skipped`.
    """
    best = max(results, key=lambda result: (RANKS.index(result.verdict), _is_skipped_chest(result)))
    if _is_skipped_chest(best):
        return _not_assessable(best, NO_ANGIOGRAM)
    return best


def _not_assessable(result: Result, reason: str) -> Result:
    return replace(result, verdict=Verdict.NOT_ASSESSABLE, reason=reason)


def _is_skipped_chest(result: Result) -> bool:
    return result.verdict is Verdict.SKIPPED and result.quality.shows_chest


def _working_copy(history: History) -> History:
    return History(
        study=history.study,
        tick=history.tick,
        now=history.now,
        series={key: copy(series) for key, series in history.series.items()},
        studies={key: copy(study) for key, study in history.studies.items()},
        deliveries=[copy(delivery) for delivery in history.deliveries],
    )


def _take_in(history: History, series: SeriesRecord, images: Images) -> None:
    """Notes the images. If they complete a correction, any alert moves to the new identity at once."""
    series.images = series.images | {p: replace(image, arrived=history.tick) for p, image in images.items()}
    if not (corrected := corrections.correct(history, series)):
        return
    alerts = [(s.result, s.analysed) for s in corrected if s.result and _has_alert(s)]
    series.outdated = True
    if alerts:
        _pass_alert(history, series, *max(alerts, key=lambda alert: alert[0].slices))


def _has_alert(series: SeriesRecord) -> bool:
    return series.verdict is Verdict.SUSPECTED and not series.outdated


def _pass_alert(history: History, heir: SeriesRecord, alert: Result, analysed: Images | None) -> None:
    """Gives a `suspected` to the series that now has the images, so that no correction can lose it."""
    passed = history.copy_of(alert, study_uid=heir.study_uid, series_uid=heir.series_uid)
    _adopt(history, heir, passed, analysed)


def _judge(history: History, series: SeriesRecord, event: Judged) -> None:
    """Gives the series this result (rule 1), unless the one that it has still stands."""
    result = allow_for(event.transfer, event.result)
    lost_files = event.present is not None and event.present < NEARLY_ALL * len(series.images)
    if lost_files and series.result is None and result.verdict is not Verdict.SUSPECTED:
        result = _not_assessable(result, OVERWRITTEN)
    places = series.images if event.places is None else event.places
    analysed = {place: series.images.get(place, _UNRECORDED) for place in places}
    if _earlier_stands(series, result, analysed):
        return
    history.new_results[result.id] = None
    _adopt(history, series, result, analysed)
    # The images may have been corrected while they were being analysed.
    heir = history.holder(series)
    if _has_alert(series) and not _has_alert(heir):
        refuted = heir.result and not heir.outdated and _refutes(heir.result, heir.analysed or {}, series)
        if not refuted:
            _pass_alert(history, heir, result, analysed)


def allow_for(transfer: Transfer, result: Result) -> Result:
    """Names an unfinished transfer, and keeps it from ending in `not_detected` (rule 8)."""
    cause = UNFINISHED.get(transfer)
    if cause is None or result.verdict is not Verdict.NOT_DETECTED:
        return result
    if transfer is Transfer.OPEN and not result.quality.incomplete:
        return replace(result, limitations=(*result.limitations, cause))
    incomplete = replace(result, quality=replace(result.quality, incomplete=True))
    return _not_assessable(incomplete, f"{cause}; send the series again")


def _earlier_stands(series: SeriesRecord, later: Result, analysed: Images) -> bool:
    """Whether the series keeps its result. A few late slices, or an unreadable copy, must not lower it."""
    earlier = series.result
    if earlier is None or series.outdated or RANKS.index(later.verdict) > RANKS.index(earlier.verdict):
        return False
    if later.verdict is earlier.verdict:
        return later.slices < earlier.slices and later.verdict in (Verdict.SUSPECTED, Verdict.NOT_DETECTED)
    if earlier.verdict is Verdict.SUSPECTED:
        return not _refutes(later, analysed, series)
    known = series.analysed or {}
    nothing_new = analysed.keys() <= known.keys() and not contradict(analysed, known)
    return later.slices < earlier.slices or (later.quality.incomplete and nothing_new)


def _refutes(later: Result, analysed: Images, suspected: SeriesRecord) -> bool:
    """Whether `later` is a sound analysis of at least the images that raised the alert (rule 3)."""
    if later.verdict is not Verdict.NOT_DETECTED or suspected.result is None:
        return False
    if not suspected.analysed:  # Which images it rests on is not known, so their number must do.
        return later.slices >= suspected.result.slices
    # Without a unique UID, other pixels at the same places may be the next patient's.
    same_scan = is_unique(suspected.series_uid) or not contradict(analysed, suspected.analysed)
    return same_scan and suspected.analysed.keys() <= analysed.keys()


def _adopt(history: History, series: SeriesRecord, result: Result, analysed: Images | None) -> None:
    study = history.studies.get(series.study)
    earlier = [known for known in (series.result, study and study.result) if known]
    if _has_alert(series) and result.verdict is Verdict.SUSPECTED:
        analysed = (series.analysed or {}) | (analysed or {})
    series.result = replace(
        result,
        accession=series.accession,
        findings=keep_ids(result.findings, [finding for known in earlier for finding in known.findings]),
        replaces=corrections.corrected_result(history, series) if series.outdated else None,
    )
    series.analysed, series.outdated = analysed, False


def _choose_verdict(history: History, key: str) -> bool:
    """Gives the study the best result of the series that may speak for it. Returns whether that is news."""
    study, members = history.studies.get(key), list(history.members(key))
    judged = {series.result.id: (series, series.result) for series in members if series.result}
    if not judged:
        return False
    silent = {series.id: corrections.why_silent(history, series) for series, _ in judged.values()}
    rivals = [pair for pair in judged.values() if not silent[pair[0].id]] or list(judged.values())
    # Of two equal verdicts, the one that the study already has stays.
    rivals.sort(key=lambda pair: not study or pair[0].id != study.series_id)
    best = best_result([result for _, result in rivals])
    series, own = judged[best.id]
    if _is_skipped_chest(own) and not all(member.finished for member in members):
        # The angiogram may be among the series that are still to be judged. A correction cannot wait for it.
        if study and not study.withheld:
            study.withheld = _why_withheld(history, history.series[study.series_id])
        return False
    withheld = _why_withheld(history, series)
    if study and study.series_id == series.id and not _is_news(history, study.result, best):
        released, study.withheld = bool(study.withheld and not withheld), withheld
        return released
    if best.id not in history.new_results or best.verdict is not own.verdict:
        best = history.copy_of(best)
    if study and not best.replaces and study.result.verdict is not Verdict.SKIPPED:
        best = replace(best, replaces=Replaced.naming(study.result))
    if best.verdict is own.verdict:
        series.result = best
    acknowledged = bool(study and study.acknowledged and study.result.verdict is best.verdict)
    history.studies[key] = StudyRecord(
        key=key, series_id=series.id, result=best, withheld=withheld, acknowledged=acknowledged
    )
    return True


def _why_withheld(history: History, series: SeriesRecord) -> str | None:
    return corrections.why_silent(history, series) or (AWAITING_ANALYSIS if series.outdated else None)


def _is_news(history: History, standing: Result, best: Result) -> bool:
    """Whether `best` says anything new, completes a correction, or can make up for missing images."""
    fields = ("verdict", "reason", "limitations", "findings", "accession")
    if any(getattr(standing, field) != getattr(best, field) for field in fields):
        return True
    return best.id in history.new_results and (best.replaces is not None or NO_FILES in standing.warnings)
