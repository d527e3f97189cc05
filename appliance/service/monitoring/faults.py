"""The words for each fault of the appliance: what is wrong, and what to do. The receiver words its own."""

import shutil
from pathlib import Path

from appliance.domain.faults import Fault
from appliance.ledger.failures import Failing
from appliance.service.retention.pruning import REFUSING, Retention

#: The part before the colon of every fault's key.
KINDS = ("daemon", "destination", "disk", "gpu", "inbox", "ledger", "model", "receiver", "worker")

WORKER_STUCK = Fault(
    "worker",
    "The worker does not answer and cannot be ended, so no scan is being analysed.",
    "Look for a hung share or GPU driver, and restart the machine.",
)
INBOX_UNREACHABLE = Fault(
    "inbox:unreachable",
    "The inbox, or a folder in it, cannot be read, so scans there are not being analysed.",
    "Mount the share, or give the daemon's user access.",
)
LEDGER_REWRITTEN = Fault(
    "ledger",
    "The ledger or a state folder was deleted or replaced under the daemon, which has made it anew.",
    "Find out what did that, restore a backup if results are missing, and restart the service.",
)
LEDGER_LOST = Fault(
    "ledger",
    "The ledger was missing at the start, so earlier results and undelivered alerts are forgotten.",
    "Run `clotwatch restore` with a backup, or restart the service to go on without them.",
)
LEDGER_BORROWED = Fault(
    "ledger:borrowed",
    "Scans and deliveries are waiting for `clotwatch erase` or `restore`.",
    "Let that command end, or interrupt it.",
)


def low_disk(state: Path, rules: Retention) -> Fault | None:
    if not rules.lacking_bytes(state):
        return None
    free_gb = shutil.disk_usage(state).free / 1e9
    effect = "; scans sent by C-STORE are refused" if rules.lacking_bytes(state, REFUSING) else ""
    return Fault(
        "disk:low",
        f"The state folder's disk is low, with {free_gb:.3g} of the {rules.min_free_gb:g} GB free that "
        f"`min_free_gb` asks for{effect}.",
        "Free some space. Acknowledged and delivered studies are pruned by themselves.",
    )


def cannot_write(cause: str) -> Fault:
    return Fault(
        "disk:unwritable",
        f"The state folder cannot be written ({cause}), so scans must wait.",
        "Free some space or mend the disk; the daemon then goes on by itself.",
    )


def retention_failed(cause: str) -> Fault:
    problem = f"Scans cannot be archived or pruned ({cause})."
    return Fault("disk:retention", problem, "Check the state folder's disk and permissions.")


def inbox_unreadable(files: int) -> Fault:
    problem = f"{_count(files, 'file')} in the inbox cannot be read."
    return Fault("inbox:unreadable", problem, "Give the daemon's user access.")


def inbox_not_emptied(files: int) -> Fault:
    return Fault(
        "inbox:not-emptied",
        f"The inbox cannot be emptied: the daemon may not remove {_count(files, 'finished file')}.",
        "Run `chmod -R g+rwX` on it, or set `retention.leave_inbox` and have the sender empty it.",
    )


def destination_failing(failing: Failing) -> Fault:
    cause, _, remedy = failing.cause.partition("; ")
    return Fault(
        f"destination:{failing.destination}",
        f"{_count(failing.waiting, 'result')} cannot be delivered to {failing.destination}: {cause}.",
        f"{remedy[:1].upper()}{remedy[1:]}." if remedy else "Run `clotwatch doctor --config FILE`.",
    )


def gpu_unusable(warning: str) -> Fault:
    return Fault("gpu", warning, "Run `clotwatch doctor`, and restart the service once it passes.")


def model_not_loaded(cause: str) -> Fault:
    problem = f"The model does not load, so no scan is being analysed. {cause}"
    return Fault("model", problem, "Run `clotwatch doctor`.")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
