"""Words for the screen. Nothing from a scan is ever read as markup."""

from datetime import UTC, datetime

from textual.content import Content

from appliance.domain.result import Verdict
from appliance.ledger.reviews import Judgement, Review
from appliance.ledger.studies import StudyRow
from appliance.reports.wording import VERDICT_LABELS, printable

DIM, WARN, ALARM, GOOD = "$foreground 60%", "$text-warning", "bold $text-error", "$text-success"
# `not_detected` is not green: it is no all-clear.
VERDICT_STYLES = {Verdict.SUSPECTED: ALARM, Verdict.NOT_ASSESSABLE: WARN, Verdict.SKIPPED: DIM}


def plain(text: str, style: str = "") -> Content:
    return Content.styled(printable(text), style)


def verdict(value: Verdict) -> Content:
    return plain(VERDICT_LABELS[value], VERDICT_STYLES.get(value, ""))


def cell(text: str, width: int, style: str = "") -> Content:
    return plain(text, style).truncate(width, ellipsis=True, pad=True)


def age(since: datetime) -> str:
    seconds = max((datetime.now(UTC) - since).total_seconds(), 0)
    for unit, length, most in (("s", 1, 120), ("min", 60, 120), ("h", 3600, 48)):
        if seconds < length * most:
            return f"{seconds // length:.0f} {unit}"
    return f"{seconds // 86400:.0f} days"


def title(study: StudyRow) -> str:
    return study.result.accession or f"series {study.series_id}"


def judged(review: Review | None) -> Content:
    if review is None:
        return plain("not reviewed", DIM)
    words = "an embolus was missed" if review.judgement is Judgement.MISSED else review.judgement
    style = GOOD if review.judgement is Judgement.RIGHT else WARN
    return plain(words, style) + plain(f", {review.reviewed_by}, {minute(review.reviewed_at)}", DIM)


def minute(moment: datetime) -> str:
    """The local date and time, with the year only if it is not this one."""
    return f"{moment.astimezone():%Y-%m-%d %H:%M}".removeprefix(_this_year())


def day_or_minute(stated: str) -> str:
    """Fits YYYY-MM-DD HH:MM into a narrow column. In another year, the year takes the time's place."""
    return stated.removeprefix(_this_year()) if stated.startswith(_this_year()) else stated[:10]


def _this_year() -> str:
    return f"{datetime.now(UTC).astimezone():%Y}-"
