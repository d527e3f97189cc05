"""Words for the screen. Nothing from a scan is ever read as markup."""

from datetime import UTC, datetime

from textual.content import Content

from appliance.domain.result import Verdict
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


def minute(moment: datetime) -> str:
    return f"{moment.astimezone():%m-%d %H:%M}"
