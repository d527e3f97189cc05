"""What people ask of the daemon. They may not write the ledger, so a request is an empty file.

Its name says what is asked and carries the payload, its owner says who asked, and its time says when. It
cannot be half written, and it waits for a daemon that is down.
"""

import pwd
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path

from appliance.errors import InputError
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


_NAME = re.compile(rf"({'|'.join(Action)})-(\d{{1,15}})-\d+((?:-[0-9a-z]+)*)", re.ASCII)


@dataclass(frozen=True)
class Request:
    action: Action
    target: int
    payload: tuple[str, ...]
    by: str
    at: datetime
    path: Path


def ask(state: Path, action: Action, target: int, *payload: object) -> None:
    name = "-".join(map(str, (action, target, time.time_ns(), *payload)))
    try:
        (state / REQUESTS_NAME / name).touch(FILE_MODE)
    except OSError as error:
        raise InputError(
            f"The request cannot be made ({error.strerror}); ask to join the daemon's group."
        ) from error


def waiting(state: Path) -> list[Request]:
    """The oldest first."""
    return sorted(_read(state / REQUESTS_NAME), key=lambda request: (request.at, request.path.name))


def _read(folder: Path) -> Iterator[Request]:
    for path in folder.iterdir() if folder.is_dir() else ():
        with suppress(FileNotFoundError):
            if (name := _NAME.fullmatch(path.name)) and not path.is_dir():
                status = path.lstat()
                at = datetime.fromtimestamp(status.st_ctime, UTC)
                payload = tuple(name[3].split("-")[1:])
                yield Request(Action(name[1]), int(name[2]), payload, _user(status.st_uid), at, path)


def _user(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return f"user {uid}"
