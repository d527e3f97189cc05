"""The state folder: what lies where in it, and the locks that say who may change it.

One daemon claims the folder. A command such as `erase` borrows the ledger from it: the daemon finishes the
series in hand, closes the ledger and waits. The kernel frees a lock however its holder ends.
"""

import fcntl
import os
import shutil
import struct
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from enum import IntEnum
from pathlib import Path

from appliance.errors import InputError
from appliance.storage import FILE_MODE, make_private_folder

DEFAULT_STATE = Path("/var/lib/clotwatch")
LEDGER_NAME = "ledger.sqlite3"
LOCK_NAME = "daemon.lock"
HEALTH_NAME = "health.json"
CLOCK_NAME = "clock.json"
#: Writing this file starts clotwatch-inbox.service.
INBOX_CLOSED_NAME = "inbox-closed"
RESULTS_NAME = "results"
RECEIVED_NAME = "received"
SCANS_NAME = "scans"
DRAFTS_NAME = "drafts"
REQUESTS_NAME = "requests"

#: The group may add requests, and the sticky bit keeps each from touching another's.
_REQUESTS_MODE = 0o1770
#: How long a command waits for the daemon to finish the series in hand.
BORROW_WAIT_S = 600


class _Byte(IntEnum):
    """Each byte of the lock file is a lock of its own, which can be looked at without taking it."""

    DAEMON = 0
    LEDGER = 1
    BORROWER = 2
    LEDGER_WANTED = 3


class _Locks:
    def __init__(self, state: Path, flags: int = os.O_WRONLY | os.O_CREAT) -> None:
        self._path = state / LOCK_NAME
        self._descriptor = os.open(self._path, flags | os.O_NOFOLLOW, FILE_MODE)

    def take(self, byte: _Byte) -> bool:
        try:
            self._ask(fcntl.F_OFD_SETLK, fcntl.F_WRLCK, byte)
        except BlockingIOError:
            return False
        return True

    def release(self, byte: _Byte) -> None:
        self._ask(fcntl.F_OFD_SETLK, fcntl.F_UNLCK, byte)

    def held_by_another(self, byte: _Byte) -> bool:
        return self._ask(fcntl.F_OFD_GETLK, fcntl.F_WRLCK, byte) != fcntl.F_UNLCK

    def is_in_place(self) -> bool:
        return self._path.exists() and os.path.samestat(self._path.stat(), os.fstat(self._descriptor))

    def close(self) -> None:
        os.close(self._descriptor)

    def _ask(self, command: int, kind: int, byte: _Byte) -> int:
        answer = fcntl.fcntl(self._descriptor, command, struct.pack("hhqqi4x", kind, os.SEEK_SET, byte, 1, 0))
        return int(struct.unpack_from("h", answer)[0])


class Claim:
    """The daemon's hold on the state folder."""

    def __init__(self, state: Path) -> None:
        self._state = state
        self._locks = self._lock()

    @property
    def intact(self) -> bool:
        """Whether the lock file and the folders are still there."""
        return self._locks.is_in_place() and all(folder.is_dir() for folder in _folders(self._state))

    @property
    def ledger_wanted(self) -> bool:
        return self._locks.held_by_another(_Byte.LEDGER_WANTED)

    def take_ledger(self) -> bool:
        """Returns False while a command has borrowed it. Makes again whatever has been deleted."""
        if not self._locks.is_in_place():
            with closing(self._locks):
                self._locks = self._lock()
        make_folders(self._state)
        return not self.ledger_wanted and self._locks.take(_Byte.LEDGER)

    def release_ledger(self) -> None:
        self._locks.release(_Byte.LEDGER)

    def close(self) -> None:
        self._locks.close()

    def _lock(self) -> _Locks:
        state = self._state
        try:
            make_private_folder(state)
            locks = _Locks(state)
            if not locks.take(_Byte.DAEMON):
                locks.close()
                raise InputError(f"Another daemon is using {state}; stop it, or give another --state.")
            if not locks.held_by_another(_Byte.BORROWER):
                shutil.rmtree(state / DRAFTS_NAME, ignore_errors=True)
            make_folders(state)
        except OSError as error:
            raise InputError(
                f"{state} cannot be written ({error.strerror}); give another --state."
            ) from error
        return locks


class Loan:
    """A command's right to change the state folder, whether or not a daemon runs."""

    def __init__(self, state: Path) -> None:
        self._state = state
        try:
            self._locks = _Locks(state)
            make_folders(state)
        except PermissionError as error:
            raise InputError(f"You may not change {state}; run this with sudo.") from error
        except OSError as error:
            raise InputError(
                f"{state} cannot be used ({error.strerror}); give the daemon's --state."
            ) from error
        self._hand_back()
        if not self._locks.take(_Byte.BORROWER):
            self.close()
            raise InputError(
                f"Another command, or an earlier release's daemon, is using {state}; let it end."
            )

    @contextmanager
    def ledger(self) -> Iterator[None]:
        """Within this, the daemon stores what it is sent but analyses and delivers nothing."""
        self._locks.take(_Byte.LEDGER_WANTED)
        try:
            deadline = time.monotonic() + BORROW_WAIT_S
            while not self._locks.take(_Byte.LEDGER):
                if time.monotonic() > deadline:
                    raise InputError("The daemon does not let go of the ledger; stop it, and try again.")
                time.sleep(0.05)
            yield
        finally:
            self._hand_back()
            self._locks.release(_Byte.LEDGER)
            self._locks.release(_Byte.LEDGER_WANTED)

    def give_to_owner(self, path: Path) -> None:
        """What root makes in the state folder must belong to the daemon's user."""
        if os.geteuid() == 0:
            owner = self._state.stat()
            os.lchown(path, owner.st_uid, owner.st_gid)

    def close(self) -> None:
        self._locks.close()

    def _hand_back(self) -> None:
        for path in (self._state / LOCK_NAME, *_folders(self._state), *self._state.glob(f"{LEDGER_NAME}*")):
            self.give_to_owner(path)


def claim_state(state: Path) -> closing[Claim]:
    """Creates the folder, and holds it against a second daemon."""
    return closing(Claim(state))


def is_claimed(state: Path) -> bool:
    try:
        with closing(_Locks(state, os.O_RDONLY)) as locks:
            return locks.held_by_another(_Byte.DAEMON)
    except FileNotFoundError:
        return False


def make_folders(state: Path) -> None:
    for folder in _folders(state):
        make_private_folder(folder)
    (state / REQUESTS_NAME).chmod(_REQUESTS_MODE)


def _folders(state: Path) -> list[Path]:
    return [state / name for name in (RESULTS_NAME, RECEIVED_NAME, SCANS_NAME, DRAFTS_NAME, REQUESTS_NAME)]
