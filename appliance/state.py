"""The state folder: what lies where in it, and the lock that gives it to one daemon."""

import fcntl
import os
import shutil
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from appliance.errors import InputError
from appliance.storage import make_private_folder, open_private

DEFAULT_STATE = Path("/var/lib/clotwatch")
LEDGER_NAME = "ledger.sqlite3"
LOCK_NAME = "daemon.lock"
HEALTH_NAME = "health.json"
RESULTS_NAME = "results"
RECEIVED_NAME = "received"
SCANS_NAME = "scans"
DRAFTS_NAME = "drafts"
REQUESTS_NAME = "requests"

#: The group may add requests, and the sticky bit keeps each from touching another's.
_REQUESTS_MODE = 0o1770
#: A `struct flock` over the whole file. Unlike `flock`, such a lock can be looked at without taking it.
_WRITE_LOCK = struct.pack("hhqqi4x", fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)


@contextmanager
def claim_state(state: Path) -> Iterator[None]:
    """Create the folder and hold its lock, which the kernel frees however the process ends."""
    with ExitStack() as stack:
        try:
            make_private_folder(state)
            lock = stack.enter_context(open(state / LOCK_NAME, "ab", opener=open_private))
            fcntl.fcntl(lock, fcntl.F_OFD_SETLK, _WRITE_LOCK)
            shutil.rmtree(state / DRAFTS_NAME, ignore_errors=True)
            for name in (RESULTS_NAME, RECEIVED_NAME, SCANS_NAME, DRAFTS_NAME, REQUESTS_NAME):
                make_private_folder(state / name)
            (state / REQUESTS_NAME).chmod(_REQUESTS_MODE)
        except BlockingIOError as error:
            raise InputError(f"Another daemon is using {state}; stop it, or give another --state.") from error
        except OSError as error:
            raise InputError(
                f"{state} cannot be written ({error.strerror}); give another --state."
            ) from error
        yield


def is_claimed(state: Path) -> bool:
    try:
        with (state / LOCK_NAME).open("rb") as lock:
            holder = fcntl.fcntl(lock, fcntl.F_OFD_GETLK, _WRITE_LOCK)
    except FileNotFoundError:
        return False
    return bool(struct.unpack_from("h", holder)[0] != fcntl.F_UNLCK)
