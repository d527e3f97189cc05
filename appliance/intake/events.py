"""File-system events, as a hint that a rescan is worth doing now."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer

log = logging.getLogger(__name__)

# Opening and reading are left out, or each rescan would call for the next.
ARRIVALS: list[type[events.FileSystemEvent]] = [
    events.DirCreatedEvent,
    events.DirMovedEvent,
    events.FileClosedEvent,
    events.FileCreatedEvent,
    events.FileMovedEvent,
]


class _Hint(events.FileSystemEventHandler):
    def __init__(self, notify: Callable[[], None]) -> None:
        self._notify = notify

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        self._notify()


@contextmanager
def watch(folder: Path, notify: Callable[[], None]) -> Iterator[None]:
    """Call `notify`, from another thread, when something arrives. Shares send no events: never rely on it."""
    observer = Observer()
    with ExitStack() as stack:
        try:
            observer.schedule(_Hint(notify), str(folder), recursive=True, event_filter=ARRIVALS)
            observer.start()
        except OSError as error:
            log.warning("The inbox gives no events (%s); relying on rescans.", error.strerror)
        except RecursionError:
            log.warning(
                "The inbox gives no events, as its folders are nested too deeply; relying on rescans."
            )
        else:
            stack.callback(observer.join)
            stack.callback(observer.stop)
        yield
