"""Rules 4 and 5 of the study policy: whose images these are, and which series may speak for a study."""

from collections import Counter

from appliance.domain.history import History, SeriesRecord
from appliance.domain.identity import is_unique
from appliance.domain.images import NEARLY_ALL, came_again, contradict, nearly_all_among
from appliance.domain.result import Replaced, Verdict

CORRECTED = "the patient was corrected before it was sent"
LEFT_BEHIND = "another series of the study was corrected; send this one under the corrected patient too"


def correct(history: History, series: SeriesRecord) -> list[SeriesRecord]:
    """Makes the corrections that the series' latest images complete (rule 4).

    Returns the series whose results now belong to its identity, itself included. It is empty if there was
    no correction.
    """
    corrected = [series] if _correct_accession(series) else []
    holder = history.holder(series)
    if holder is not series:
        # A series that was corrected away counts again if it comes again whole, or proves another scan.
        if contradict(series.images, holder.images):
            series.replaced_by = None
        elif _came_again(holder, series):
            series.replaced_by, holder.replaced_by = None, series.id
            corrected.append(holder)
        elif _has_outgrown(series, holder):
            series.replaced_by = None
        else:
            return []
    for twin in _twins(history, series):
        if _came_again(twin, series):
            twin.replaced_by = series.id
            corrected += [twin, series]
    return corrected


def why_silent(history: History, series: SeriesRecord) -> str | None:
    """Why the series' result must not go out as its study's, if it must not (rule 5).

    Where there is doubt about the identity, a `suspected` is kept back only if the corrected study has one.
    """
    if history.holder(series) is not series:
        return CORRECTED
    study = history.studies.get(series.study)
    standing = bool(study and study.series_id == series.id and not study.withheld)
    suspected = series.verdict is Verdict.SUSPECTED
    for heir in _heirs_of_siblings(history, series):
        if heir.study_uid == series.study_uid:
            # The study as a whole has a new name or number, and this series bears the old one.
            if not suspected or heir.verdict is Verdict.SUSPECTED:
                return LEFT_BEHIND
        # One series was moved to another study. Those that came before the move may belong there too.
        elif not (suspected or standing) and (series.id < heir.id or series.verdict is Verdict.SKIPPED):
            return LEFT_BEHIND
    for twin in () if suspected or standing else _twins(history, series):
        if nearly_all_among(series.images, twin.images) and not nearly_all_among(twin.images, series.images):
            return f"these are some of the images of series {twin.id}; to correct that, send all of them"
    return None


def corrected_result(history: History, series: SeriesRecord) -> Replaced | None:
    """The result that stood for these images before their latest correction."""
    if (own := series.result) and own.accession != series.accession and own.verdict is not Verdict.SKIPPED:
        return Replaced.naming(own, other_accession=True)
    standing = [
        (study.result, source)
        for study in history.studies.values()
        if (source := history.series[study.series_id]).replaced_by == series.id
        and study.result.verdict is not Verdict.SKIPPED
    ]
    if not standing:
        return None
    result, source = max(standing, key=lambda pair: pair[0].finished_at)
    return Replaced.naming(
        result,
        other_patient=not is_same_patient(source, series),
        other_accession=result.accession != series.accession,
    )


def linked_studies(history: History) -> set[str]:
    """The history's own study, and those that corrections link to it."""
    links = [{series.study, history.holder(series).study} for series in history.series.values()]
    linked = {history.study}
    while more := {study for link in links if link & linked for study in link} - linked:
        linked |= more
    return linked


def is_same_patient(one: SeriesRecord, other: SeriesRecord) -> bool:
    return one.study == other.study or one.patient.is_same(other.patient)


def _correct_accession(series: SeriesRecord) -> bool:
    """Gives the series the accession number that nearly all of its images bore when they last came.

    Until it has a result, nothing rests on the number, and the commonest will do.
    """
    for accession, count in Counter(image.accession for image in series.images.values()).most_common(1):
        if accession != series.accession and (not series.result or count >= NEARLY_ALL * _size(series)):
            series.former_accession, series.accession = series.accession, accession
            return True
    return False


def _twins(history: History, series: SeriesRecord) -> list[SeriesRecord]:
    """The series that share a UID with this one, bear another identity and have not been corrected away."""
    uids = {uid for uid in (series.study_uid, series.series_uid) if is_unique(uid)}
    return [
        other
        for other in history.series.values()
        if uids & {other.study_uid, other.series_uid}
        and history.holder(other) is other
        and not (is_same_patient(series, other) and series.accession == other.accession)
    ]


def _came_again(earlier: SeriesRecord, later: SeriesRecord) -> bool:
    if len(earlier.images) >= NEARLY_ALL * _size(earlier):
        return came_again(earlier.images, later.images)
    # Some of its images could not be read or came before the ledger kept them, or its alert rests on more
    # than it was sent. A count must then do, with both UIDs or with those images that are known.
    last = max((image.arrived for image in earlier.images.values()), default=0)
    same_uids = (earlier.study_uid, earlier.series_uid) == (later.study_uid, later.series_uid)
    return (
        ((same_uids and is_unique(earlier.series_uid)) or came_again(earlier.images, later.images))
        and sum(image.arrived > last for image in later.images.values()) >= NEARLY_ALL * _size(earlier)
        and not contradict(earlier.images, later.images)
    )


def _has_outgrown(series: SeriesRecord, holder: SeriesRecord) -> bool:
    """Whether only a fragment was corrected: most of the series has come since, and the holder lacks that."""
    if not holder.images or len(holder.images) < NEARLY_ALL * holder.slices:
        return False
    last = max(image.arrived for image in holder.images.values())
    since = sum(image.arrived > last for place, image in series.images.items() if place not in holder.images)
    return since > len(series.images) / 2


def _size(series: SeriesRecord) -> int:
    return max(len(series.images), series.slices, series.result.slices if series.result else 0)


def _heirs_of_siblings(history: History, series: SeriesRecord) -> list[SeriesRecord]:
    """Where the study's other series went when they were corrected away from this one's identity."""
    heirs = []
    for sibling in history.members(series.study):
        heir = history.holder(sibling)
        former = sibling.former_accession if heir is sibling else sibling.accession
        if sibling is not series and heir is not series:
            renumbered = former == series.accession and heir.accession != series.accession
            if renumbered or not is_same_patient(heir, series):
                heirs.append(heir)
    return heirs
