"""What people ask of the daemon. They may not write the ledger, so a request is an empty file.

Its name says what is asked, its owner who asked, and its time when. It waits for a daemon that is down.
"""

import os
import pwd
import re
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
    #: These two take the id of a result's row, so that nobody acts on a verdict that they have not seen.
    ACKNOWLEDGE = "acknowledge"
    RESEND = "resend"
    #: This one takes a series' id.
    RETRY = "retry"


_NAME = re.compile(rf"({'|'.join(Action)})-(\d{{1,15}})-\d+")


@dataclass(frozen=True)
class Request:
    action: Action
    target: int
    by: str
    at: datetime
    path: Path


def ask(state: Path, action: Action, target: int) -> None:
    try:
        (state / REQUESTS_NAME / f"{action}-{target}-{os.getuid()}").touch(FILE_MODE)
    except OSError as error:
        raise InputError(
            f"The request cannot be made ({error.strerror}); ask to join the daemon's group."
        ) from error


def waiting(state: Path) -> list[Request]:
    """The oldest first."""
    return sorted(_read(state / REQUESTS_NAME), key=lambda request: request.at)


def _read(folder: Path) -> Iterator[Request]:
    for path in folder.iterdir() if folder.is_dir() else ():
        with suppress(FileNotFoundError):
            if (name := _NAME.fullmatch(path.name)) and not path.is_dir():
                status = path.lstat()
                at = datetime.fromtimestamp(status.st_ctime, UTC)
                yield Request(Action(name[1]), int(name[2]), _user(status.st_uid), at, path)


def _user(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return f"user {uid}"
