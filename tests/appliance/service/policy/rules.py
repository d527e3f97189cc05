"""The eight rules of the study policy, checked against what really happened. It shares no code with it."""

from collections import defaultdict

from tests.appliance.service.policy.scans import IDENTITIES, WHOLE, recognise

CHECKED = range(1, 9)
RANKS = ["skipped", "not_assessable", "not_detected", "suspected"]
_SERIES = """
    SELECT series.*, results.verdict, results.uid, json_extract(json, '$.quality.incomplete') AS incomplete
    FROM series LEFT JOIN results ON series_id = series.id
        AND revision = (SELECT max(revision) FROM results WHERE series_id = series.id)"""
_STUDIES = """
    SELECT studies.*, series_id, json_extract(json, '$.accession') AS accession
    FROM studies JOIN results ON results.id = result_id"""


class BrokenRuleError(AssertionError):
    def __init__(self, rule, complaint):
        super().__init__(f"Rule {rule}: {complaint}")
        self.rule = rule


def require(rule, holds, complaint):
    if not holds and rule in CHECKED:
        raise BrokenRuleError(rule, complaint)


class Witness:
    def __init__(self, ward):
        self._ward = ward
        #: By scan: the identity that each slice last came under, and each identity that it ever came under.
        self._last, self._identities = defaultdict(dict), defaultdict(set)
        #: By series key: its scan, the slices that it was sent, and how its latest transfer ended.
        self._scans, self._slices, self._endings = {}, defaultdict(set), {}
        self._alerted, self._refuted, self._analysed = set(), set(), set()
        self._series, self._studies, self._latest = {}, {}, None

    def sent(self, scan, identity, slices, ending):
        self._last[scan] |= dict.fromkeys(slices, identity)
        self._identities[scan].add(identity)
        self._latest = scan, identity, slices, ending

    def associations_ended(self, how):
        self._endings = {key: how if ending == "open" else ending for key, ending in self._endings.items()}

    def archived(self, keys):
        """Once its files have left an open association, nobody learns how that ends."""
        self._endings |= {key: "last seen open" for key in keys if self._endings[key] == "open"}

    def analysed(self, series, outcome):
        scan, result = self._scans[series.key], outcome.result
        self._analysed.add(result.id)
        if result.verdict == "suspected":
            self._alerted.add(scan)
        elif result.verdict == "not_detected" and not result.quality.incomplete:
            self._refuted.add(scan)

    def scan_of(self, series_id):
        return self._scans[self._series[series_id]["key"]]

    def identity_of(self, payload):
        result, patient = payload.result, payload.patient
        stated = patient.name, patient.id, result.accession, result.study_uid
        return next(each for each in IDENTITIES if self.scan_of(payload.series_id).under(each) == stated)

    def left_open(self):
        return {key for key, ending in self._endings.items() if ending == "open"}

    def heard(self, line, payload):
        """Checks a message at the moment when it reaches a destination."""
        self._read()
        result, scan = payload.result, self.scan_of(payload.series_id)
        if payload.purpose != "notice":
            right = self._undisputed(scan) or self.identity_of(payload)
            require(
                5, self.identity_of(payload) == right, "it went under an identity that was corrected away"
            )
            study = self._studies[self._series[payload.series_id]["study"]]
            require(7, result.verdict == study["verdict"], "a result went out after it had been replaced")
        if result.replaces:
            known = {earlier.result.id for earlier in line.heard} | line.in_doubt
            require(6, result.replaces.id in known, f"it names a result that {line.name} was never sent")

    def check(self):
        before = self._series
        self._note_arrival()
        self._read()
        keys = {series["key"] for series in self._series.values()}
        require(1, keys >= self._scans.keys(), "a series that was seen has no row")
        self._check_verdicts()
        self._check_alerts()
        self._check_identities()
        for series in self._series.values():
            earlier = before.get(series["id"])
            if series["replaced_by"] not in (None, earlier and earlier["replaced_by"]):
                self._check_correction(series, self._series[series["replaced_by"]])
            if series["uid"] in self._analysed and series["uid"] != (earlier and earlier["uid"]):
                self._check_transfer(series)

    def check_at_rest(self, refused):
        for series in self._series.values():
            require(1, series["state"] in ("done", "failed") and series["verdict"], "a series has no result")
            require(1, series["study"] in self._studies, "a study has no verdict")
        stuck = {
            s["study"]
            for s in self._series.values()
            if refused and self._scans[s["key"]].study == refused.study
        }
        for line in self._ward.lines.values():
            results = (payload for payload in line.heard if payload.purpose != "notice")
            latest = {self._series[payload.series_id]["study"]: payload for payload in results}
            for key, study in self._studies.items():
                if key not in stuck and not study["withheld"]:
                    self._check_told(line, study, latest.get(key))
            self._check_withdrawn(line, stuck)

    def _note_arrival(self):
        if self._latest:
            (scan, identity, slices, ending), self._latest = self._latest, None
            name, patient_id, _, study_uid = scan.under(identity)
            for key, arrival in self._ward.scheduler.seen.items():
                patient, stated = arrival.series.study.patient, arrival.series.study_uid
                same = (patient.name, patient.id, stated) == (name, patient_id, study_uid)
                if same and recognise(arrival.series.headers[0])[0] is scan:
                    self._scans[key], self._endings[key] = scan, ending
                    self._slices[key] |= set(slices)

    def _read(self):
        self._series = {row["id"]: row for row in self._ward.db.execute(_SERIES)}
        self._studies = {row["key"]: row for row in self._ward.db.execute(_STUDIES)}

    def _undisputed(self, scan):
        """The identity that every image of the scan last came under, if there is one."""
        last = self._last[scan]
        return last[0] if last.keys() >= set(WHOLE) and len(set(last.values())) == 1 else None

    def _check_verdicts(self):
        for key in {series["study"] for series in self._series.values() if series["verdict"]}:
            members = [s for s in self._series.values() if s["study"] == key and s["verdict"]]
            if (best := max((s["verdict"] for s in members), key=RANKS.index)) == "skipped":
                continue  # It may be `not_assessable`, or be waiting for the study's other series.
            require(2, key in self._studies, "a study has results but no verdict")
            patient = self._scans[members[0]["key"]].study
            if (
                len({i for scan, each in self._identities.items() if scan.study == patient for i in each})
                == 1
            ):
                study = self._studies[key]
                require(
                    2, (study["verdict"], study["withheld"]) == (best, None), "it is not the best verdict"
                )

    def _check_alerts(self):
        standing = {
            key for key, s in self._studies.items() if s["verdict"] == "suspected" and not s["withheld"]
        }
        shown = {
            self._scans[series["key"]] for series in self._series.values() if series["study"] in standing
        }
        require(3, self._alerted - self._refuted <= shown, "an alert was withdrawn without cause")

    def _check_identities(self):
        for series in self._series.values():
            scan = self._scans[series["key"]]
            if (right := self._undisputed(scan)) and not series["replaced_by"]:
                stated = tuple(series[f] for f in ("patient_name", "patient_id", "accession", "study_uid"))
                require(4, stated == scan.under(right), "the identity that came last did not win")

    def _check_correction(self, old, new):
        require(4, self._scans[old["key"]] is self._scans[new["key"]], "another scan passed for a correction")
        old_slices, new_slices = self._slices[old["key"]], self._slices[new["key"]]
        require(
            4, len(old_slices & new_slices) >= 0.9 * len(old_slices), "a few images passed for a correction"
        )

    def _check_transfer(self, series):
        ending = self._endings[series["key"]]
        unfinished = ending == "aborted" or (ending in ("open", "last seen open") and series["incomplete"])
        require(8, not (unfinished and series["verdict"] == "not_detected"), f"the transfer was {ending}")

    def _check_told(self, line, study, latest):
        if study["verdict"] in line.destination.subscriber.verdicts:
            told = latest and (latest.result.verdict, latest.result.accession)
            require(7, told == (study["verdict"], study["accession"]), f"{line.name} lacks a study's verdict")

    def _check_withdrawn(self, line, stuck):
        """Every alert that the destination still holds must still stand, under the identity that it bore."""
        alerts = {}
        for payload in line.heard:
            result, study = payload.result, self._series[payload.series_id]["study"]
            alerts = {
                place: r for place, r in alerts.items() if not result.replaces or r.id != result.replaces.id
            }
            # One that files by accession number keeps what it has under another number.
            alerts[study, result.accession if line.destination.filed_by == "accession" else None] = result
        for (key, _), result in alerts.items():
            if result.verdict == "suspected" and key not in stuck:
                study = self._studies[key]
                stands = (study["verdict"], study["accession"], study["withheld"])
                require(
                    6, stands == ("suspected", result.accession, None), f"{line.name} keeps a stale alert"
                )
