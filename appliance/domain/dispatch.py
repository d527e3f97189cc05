"""Rules 5 to 7 of the study policy: what each destination is sent.

Results are not queued behind one another. After every event, what a destination has been sent is compared
with what it should know now, and only the difference is pending.
"""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass

from msgspec.structs import replace

from appliance.domain.corrections import is_same_patient
from appliance.domain.history import (
    Attempted,
    Delivery,
    Event,
    History,
    Overdue,
    Purpose,
    ResendAsked,
    SeriesRecord,
    StudyRecord,
    Subscriber,
)
from appliance.domain.identity import is_unique
from appliance.domain.result import NO_FILES, Replaced, Result, Verdict
from appliance.domain.states import DeliveryState

NOT_CONFIGURED = "the config no longer names it"
NO_IMAGES = "its images could not be made; retry the series"
NO_STUDY_UID = "the source has no unique study UID, so a PACS could file this under another patient"
MISFILED = (
    "the images were sent again under another patient or accession number, "
    "so the earlier result does not apply here; disregard it"
)


@dataclass(frozen=True)
class _Need:
    """Something that a destination has yet to be told."""

    purpose: Purpose
    series: SeriesRecord
    result: Result
    replaces: Replaced | None

    def is_met_by(self, delivery: Delivery) -> bool:
        ids = [replaced and replaced.id for replaced in (self.replaces, delivery.message.replaces)]
        return (delivery.purpose, delivery.conveys, ids[1]) == (self.purpose, self.result.id, ids[0])


def note_attempt(history: History, attempt: Attempted) -> None:
    for delivery in history.deliveries:
        if delivery.id == attempt.delivery_id and delivery.state.open:
            delivery.state = DeliveryState.SENT if attempt.delivered else DeliveryState.PENDING
            delivery.reached |= attempt.delivered or attempt.may_have_arrived
            delivery.note = attempt.note


def plan(
    history: History, event: Event, studies: Sequence[str], news: Set[str], subscribers: Sequence[Subscriber]
) -> None:
    """Brings the deliveries of these studies in line with their verdicts. Those in `news` have changed."""
    names = {subscriber.name for subscriber in subscribers}
    for delivery in history.deliveries:
        if delivery.state is DeliveryState.PENDING and delivery.destination not in names:
            delivery.state, delivery.note = DeliveryState.HELD, NOT_CONFIGURED
    for subscriber in subscribers:
        channel = _Channel(history, subscriber, studies)
        asked = isinstance(event, ResendAsked) and subscriber.filed_by is not None
        channel.drop_unwanted()
        # A destination that was added to the config is not sent old studies.
        if news or asked or channel.deliveries:
            channel.add_needed(news, again=asked)
        if asked:
            channel.repeat(Purpose.RESEND)
        elif event == Overdue(subscriber.name):
            channel.repeat(Purpose.REMINDER)


class _Channel:
    """The deliveries of some linked studies to one destination."""

    def __init__(self, history: History, subscriber: Subscriber, studies: Sequence[str]) -> None:
        self._history, self._to = history, subscriber
        self._studies = {key: history.studies[key] for key in studies if key in history.studies}
        self.deliveries = [
            d for d in history.deliveries if d.destination == subscriber.name and d.study in self._studies
        ]

    def drop_unwanted(self) -> None:
        """Keeps anything from going out, or holding up its successor, once it is out of date (5 and 7)."""
        dropped = True
        # Dropping one that may have arrived changes what the others must name.
        while dropped:
            dropped, needs = False, list(self._needs())
            for delivery in (delivery for delivery in self.deliveries if delivery.state.open):
                study, message = self._studies[delivery.study], delivery.message
                wanted, obstacle = self._is_wanted(delivery, needs), self._obstacle(message)
                if delivery.state is DeliveryState.PENDING and (obstacle or not wanted):
                    note = obstacle if wanted else study.withheld
                    delivery.state = DeliveryState.HELD if note else DeliveryState.SUPERSEDED
                    delivery.note, dropped = note, True
                elif not wanted and (study.withheld or _differ(message, study.result)):
                    delivery.state = DeliveryState.RECALLED

    def add_needed(self, news: Set[str], *, again: bool) -> None:
        # Until an attempt has ended, nobody knows what its successor must name.
        if any(d.state in (DeliveryState.SENDING, DeliveryState.RECALLED) for d in self.deliveries):
            return
        for need in list(self._needs()):
            # One that is held for its source's sake stays so. One whose images failed can be asked for again.
            final = (NO_STUDY_UID,) if again else (NO_STUDY_UID, NO_IMAGES)
            if not any(need.is_met_by(d) and (d.state.open or d.note in final) for d in self.deliveries):
                self._add(need.purpose, need.series, self._message(need), need.result.id)
        for study in (study for study in self._studies.values() if study.key in news and study.withheld):
            if study.result.verdict in self._to.verdicts:
                series = self._history.series[study.series_id]
                self._add(Purpose.RESULT, series, study.result, study.result.id, held=study.withheld)

    def repeat(self, purpose: Purpose) -> None:
        """Sends the study's result once more, under the id by which this destination knows it."""
        study = self._studies.get(self._history.study)
        if (
            study is None
            or any(d.state.open for d in self.deliveries)
            or not self._may_repeat(study, purpose)
        ):
            return
        known = [d for d in self._told() if d.study == study.key and not _differ(d.message, study.result)]
        message, conveys = (
            (known[-1].message, known[-1].conveys) if known else (study.result, study.result.id)
        )
        series = self._history.series[known[-1].series_id if known else study.series_id]
        if purpose is Purpose.REMINDER:
            self._add(purpose, series, replace(message, replaces=None), conveys)
        elif known:
            self._add(purpose, series, message, conveys)

    def _is_wanted(self, delivery: Delivery, needs: Sequence[_Need]) -> bool:
        if delivery.purpose in (Purpose.RESULT, Purpose.NOTICE):
            return any(need.is_met_by(delivery) for need in needs)
        study = self._studies[delivery.study]
        return self._may_repeat(study, delivery.purpose) and not _differ(delivery.message, study.result)

    def _may_repeat(self, study: StudyRecord, purpose: Purpose) -> bool:
        if study.withheld or any(need.result is study.result for need in self._needs()):
            return False
        unattended = study.result.verdict is Verdict.SUSPECTED and not study.acknowledged
        return purpose is Purpose.RESEND or unattended

    def _needs(self) -> Iterator[_Need]:
        homes = [(delivery, self._home(delivery)) for delivery in self._told()]
        for told, home in homes:
            if home is None and told.purpose is not Purpose.NOTICE:
                series = self._history.series[told.series_id]
                yield _Need(Purpose.NOTICE, series, told.message, self._naming(told, self._heir(told)))
        for study in self._studies.values():
            if not study.withheld:
                yield from self._need_of(study, [told for told, home in homes if home == study.key])

    def _need_of(self, study: StudyRecord, told: Sequence[Delivery]) -> Iterator[_Need]:
        """The study's result, if the destination lacks it, naming what it holds instead (rule 6)."""
        result, series = study.result, self._history.series[study.series_id]
        own = [delivery for delivery in told if delivery.study == study.key][-1:]
        misfiled = [delivery for delivery in told if delivery.study != study.key]
        # One message names one result. If there are several, a changed verdict is the most urgent.
        changed = [delivery for delivery in own if delivery.message.verdict is not result.verdict]
        for earlier in (*changed, *misfiled, *own):
            if self._must_correct(earlier, study):
                yield _Need(Purpose.RESULT, series, result, self._naming(earlier, series))
                return
        if not told and result.verdict in self._to.verdicts:
            yield _Need(Purpose.RESULT, series, result, None)

    def _must_correct(self, earlier: Delivery, study: StudyRecord) -> bool:
        sent = (d.message.id for d in self.deliveries if d.state is DeliveryState.SENT)
        if earlier.purpose is Purpose.RESULT and earlier.message.id not in sent:
            return True  # It may have arrived, and it may not.
        if self._to.filed_by:
            return earlier.purpose is Purpose.NOTICE or earlier.conveys != study.result.id
        verdicts = {earlier.message.verdict, study.result.verdict}
        concerned = bool(verdicts & self._to.verdicts) or earlier.message.verdict is Verdict.SUSPECTED
        return concerned and (earlier.study != study.key or _differ(earlier.message, study.result))

    def _told(self) -> list[Delivery]:
        """What the destination holds, or may hold, and has not been told to disregard. The oldest first."""
        latest: dict[object, Delivery] = {}
        for delivery in (d for d in self.deliveries if d.reached and not d.state.open):
            if delivery.state is DeliveryState.SENT and (replaced := delivery.message.replaces):
                latest = {place: d for place, d in latest.items() if d.message.id != replaced.id}
            place = delivery.study, self._filing(delivery.message, delivery.series_id)
            latest.pop(place, None)
            latest[place] = delivery
        return list(latest.values())

    def _heir(self, told: Delivery) -> SeriesRecord:
        """The series whose result takes the place of this delivery's."""
        history, study = self._history, self._studies[told.study]
        standing = history.series[study.series_id]
        suspects = (history.series[told.series_id], standing, *history.members(study.key))
        moved = [history.holder(series) for series in suspects if history.holder(series) is not series]
        return moved[0] if study.withheld and moved else standing

    def _home(self, told: Delivery) -> str | None:
        """The study whose result will replace the delivery.

        It is None if that result is filed elsewhere or held back, so that a notice must do (rules 5 and 6).
        """
        history, heir = self._history, self._heir(told)
        accession = history.holder(history.series[told.series_id]).accession
        corrected = heir.study != told.study or told.message.accession != accession
        elsewhere = self._filing(told.message, told.series_id) != self._filing(heir, heir.id)
        return None if corrected and (elsewhere or self._is_held_back(heir.study)) else heir.study

    def _is_held_back(self, key: str) -> bool:
        """Whether the study is withheld until someone sends more, rather than until its analysis ends."""
        study = self._studies.get(key)
        return bool(study and study.withheld and not self._history.series[study.series_id].outdated)

    def _filing(self, source: Result | SeriesRecord, series_id: int) -> str | None:
        if self._to.filed_by is None:
            return None
        return getattr(source, self._to.filed_by) or self._history.series[series_id].patient.id

    def _naming(self, earlier: Delivery, heir: SeriesRecord) -> Replaced:
        source = self._history.series[earlier.series_id]
        return Replaced.naming(
            earlier.message,
            other_patient=not is_same_patient(source, heir),
            other_accession=earlier.message.accession != self._history.holder(source).accession,
        )

    def _message(self, need: _Need) -> Result:
        """The result as this destination gets it. A copy is made where its id or its files would mislead."""
        result, replaces = need.result, need.replaces
        if need.purpose is Purpose.NOTICE:
            return self._history.copy_of(
                result.emptied(MISFILED), replaces=replaces, finished_at=self._history.now
            )
        used = any(d.message.id == result.id and d.reached for d in self.deliveries)
        if used or (self._to.needs_files and result.replaces != replaces and not self._obstacle(result)):
            return self._history.copy_of(result, replaces=replaces)
        return replace(result, replaces=replaces)

    def _obstacle(self, message: Result) -> str | None:
        if not self._to.needs_files:
            return None
        if not is_unique(message.study_uid):
            return NO_STUDY_UID
        return NO_IMAGES if NO_FILES in message.warnings and "key_images" not in message.files else None

    def _add(
        self, purpose: Purpose, series: SeriesRecord, message: Result, conveys: str, held: str | None = None
    ) -> None:
        note = held or self._obstacle(message)
        delivery = Delivery(
            destination=self._to.name,
            purpose=purpose,
            study=series.study,
            series_id=series.id,
            message=message,
            conveys=conveys,
            state=DeliveryState.HELD if note else DeliveryState.PENDING,
            note=note,
        )
        self.deliveries.append(delivery)
        self._history.deliveries.append(delivery)


def _differ(one: Result, other: Result) -> bool:
    """Whether acting on the one in place of the other would be a mistake."""
    return (one.verdict, one.accession) != (other.verdict, other.accession)
