"""What people ask of the daemon. They may not write the ledger, so a request is an empty file.

Its name says what is asked and carries the payload, its owner says who asked, and its time says when. It
cannot be half written, and it waits for a daemon that is down.
"""

import pwd
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from itertools import batched
from pathlib import Path

from appliance.errors import InputError
from appliance.ledger.reviews import Judgement
from appliance.state import REQUESTS_NAME
from appliance.storage import FILE_MODE


class Action(StrEnum):
    # These take the id of a result's row, so that nobody acts on a verdict that they have not seen.
    ACKNOWLEDGE = "acknowledge"
    RESEND = "resend"
    OPEN = "open"
    #: Its payload is a judgement, and then a finding's id unless it is about the whole study.
    REVIEW = "review"
    # These take a series' id.
    RETRY = "retry"
    #: Its payload is the ids of any other series whose patients' names were shown.
    REVEAL = "reveal"


#: A file's name may have 255 bytes.
_IDS_IN_A_NAME = 20
_EPOCH = datetime.fromtimestamp(0, UTC)
_NAME = re.compile(rf"({'|'.join(Action)})-(\d{{1,15}})-\d+((?:-[0-9a-z]+)*)", re.ASCII)


@dataclass(frozen=True)
class Request:
    action: Action
    target: int
    payload: tuple[str, ...]
    by: str
    at: datetime
    path: Path

    @property
    def review(self) -> tuple[Judgement, str | None] | None:
        """The judgement and the finding's id, if the request is a review."""
        match self.action, self.payload:
            case Action.REVIEW, (judgement, *finding) if judgement in Judgement:
                return Judgement(judgement), next(iter(finding), None)
        return None


def ask(state: Path, action: Action, target: int, *payload: object) -> None:
    name = "-".join(map(str, (action, target, time.time_ns(), *payload)))
    try:
        (state / REQUESTS_NAME / name).touch(FILE_MODE)
    except OSError as error:
        raise InputError(
            f"The request cannot be made ({error.strerror}); ask to join the daemon's group."
        ) from error


def reveal(state: Path, series_ids: Iterable[int]) -> None:
    """Reports that the names of these series' patients are about to be shown."""
    for batch in batched(sorted(series_ids), _IDS_IN_A_NAME, strict=False):
        ask(state, Action.REVEAL, *batch)


def waiting(state: Path) -> list[Request]:
    """Lists the requests, the oldest first. Within one tick of the kernel's clock, the name tells."""
    return sorted(
        _read(state / REQUESTS_NAME), key=lambda request: (request.at, request.path.name.split("-")[2])
    )


def _read(folder: Path) -> Iterator[Request]:
    for path in folder.iterdir() if folder.is_dir() else ():
        with suppress(FileNotFoundError):
            if (name := _NAME.fullmatch(path.name)) and not path.is_dir():
                status = path.lstat()
                at = _EPOCH + timedelta(milliseconds=status.st_ctime_ns // 10**6)  # As the ledger keeps it.
                payload = tuple(name[3].split("-")[1:])
                yield Request(Action(name[1]), int(name[2]), payload, user_name(status.st_uid), at, path)


def user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return f"user {uid}"
