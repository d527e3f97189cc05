"""The state folder: what lies where in it, and the lock that gives it to one daemon."""

import fcntl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from appliance.errors import InputError
from appliance.results.files import make_private_folder, open_private

DEFAULT_STATE = Path("/var/lib/clotwatch")
LEDGER_NAME = "ledger.sqlite3"
LOCK_NAME = "daemon.lock"
RESULTS_NAME = "results"


@contextmanager
def claim_state(state: Path) -> Iterator[None]:
    """Create the folder and hold its lock, which the kernel frees however the process ends."""
    with ExitStack() as stack:
        try:
            make_private_folder(state)
            make_private_folder(state / RESULTS_NAME)
            lock = stack.enter_context(open(state / LOCK_NAME, "ab", opener=open_private))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise InputError(f"Another daemon is using {state}; stop it, or give another --state.") from error
        except OSError as error:
            raise InputError(
                f"{state} cannot be written ({error.strerror}); give another --state."
            ) from error
        yield
