"""Tells a patient who may be in the scanner now from a study that was sent again from an archive."""

from datetime import datetime, timedelta

OLD_AFTER = timedelta(days=1)


def is_old(scanned_at: str, now: datetime) -> bool:
    """Whether a scan is over a day old by its scanner's clock. One that states no time counts as live."""
    return "" < scanned_at < f"{(now - OLD_AFTER).astimezone():%Y-%m-%d %H:%M}"
