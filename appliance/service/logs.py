"""The daemon's log. Journals travel, so it names a series by its ledger id and never quotes a library."""

import logging
import os
import threading
import traceback
from pathlib import Path

log = logging.getLogger(__name__)


class _ForJournal(logging.Formatter):
    """The journal keeps the time itself, and reads the priority from a prefix."""

    def format(self, record: logging.LogRecord) -> str:
        priority = {logging.INFO: 6, logging.WARNING: 4}.get(record.levelno, 3)
        return f"<{priority}>{record.getMessage()}"


def mute_libraries() -> None:
    """pydicom's and highdicom's warnings quote the names and UIDs that they dislike."""
    logging.getLogger().addHandler(logging.NullHandler())
    logging.captureWarnings(True)


def start_logging() -> None:
    """Send our own records to standard error, and no one else's."""
    handler = logging.StreamHandler()
    plain = logging.Formatter("%(asctime)s %(levelname)s %(message)s")
    handler.setFormatter(_ForJournal() if "JOURNAL_STREAM" in os.environ else plain)
    ours = logging.getLogger("appliance")
    ours.addHandler(handler)
    ours.setLevel(logging.INFO)
    mute_libraries()
    threading.excepthook = _log_thread_error


def locate(error: BaseException) -> str:
    """An error's type and place in the code, without its message, which may hold a path or a UID."""
    frames = traceback.extract_tb(error.__traceback__)[-3:]
    places = [f"{Path(frame.filename).name}:{frame.lineno}" for frame in reversed(frames)]
    return f"{type(error).__name__} at {', from '.join(places)}"


def _log_thread_error(hook: threading.ExceptHookArgs) -> None:
    if hook.exc_value:
        log.error("A thread ended with %s.", locate(hook.exc_value))
