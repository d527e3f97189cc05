"""The DICOM receiver. What it is sent becomes files that the intake reads like any others."""

import errno
import logging
import os
import shutil
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from uuid import uuid4

from appliance.domain.faults import Fault
from appliance.domain.states import Transfer
from appliance.imaging.files import MAX_FILE_BYTES
from appliance.imaging.outline import outline
from appliance.intake.inbox import Arrival
from appliance.storage import make_private_folder, write_atomically

log = logging.getLogger(__name__)

SUCCESS, OUT_OF_RESOURCES, CANNOT_UNDERSTAND = 0x0000, 0xA700, 0xC000
#: A file that lies in an association's folder until the sender has released it with every image taken.
UNFINISHED_NAME = ".unfinished"
#: A refusal shows as a fault for this long, unless its sender gets through sooner.
REFUSAL_SHOWN_S = 3600


@dataclass
class Incoming:
    """One association. Its folder's name is ours: none comes from the sender."""

    address: str
    folder: Path
    ae_title: str = ""
    stored: int = 0
    lacks_images: bool = False
    refused: bool = False


@dataclass(frozen=True)
class _Refusal:
    fault: Fault
    at: float
    #: If so, a C-ECHO that gets through does not show that it is mended.
    of_images: bool


class Receiver:
    def __init__(self, folder: Path, drafts: Path, min_free_bytes: float, notify: Callable[[], None]) -> None:
        self._folder, self._drafts = folder, drafts
        self._min_free_bytes, self._notify = min_free_bytes, notify
        self._open: set[Path] = set()
        self._released: deque[Path] = deque(maxlen=256)
        self._senders: deque[tuple[Path, str]] = deque(maxlen=256)
        self._refusals: dict[str, _Refusal] = {}

    def transfer(self, arrival: Arrival) -> Transfer:
        """The association that brought the newest file decides. A release after one batch says nothing."""
        folders = {path.parent for path in arrival.series.files}
        still_open = folders & self._open.copy()
        newest, _ = max(arrival.versions, key=lambda file: file[1].changed_ns)
        ended = newest.parent.parent == self._folder and newest.parent not in still_open
        if ended and (newest.parent / UNFINISHED_NAME).exists():
            return Transfer.BROKEN
        if still_open:
            return Transfer.OPEN
        if arrival.series.slices > 1 and len(folders) == 1 and newest.parent in self._released.copy():
            return Transfer.RELEASED
        return Transfer.UNKNOWN

    def sender(self, arrival: Arrival) -> str:
        """The AE title that sent the newest file, or nothing if that did not just come by C-STORE."""
        return dict(self._senders.copy()).get(arrival.files[-1].header.path.parent, "")

    def is_receiving(self, folder: Path) -> bool:
        """Whether the association that has this folder is still open."""
        return folder in self._open

    def faults(self) -> list[Fault]:
        since = time.monotonic() - REFUSAL_SHOWN_S
        return [refusal.fault for refusal in self._refusals.copy().values() if refusal.at > since]

    # The server calls the rest, each association on its own thread.

    @contextmanager
    def receiving(self, address: str) -> Iterator[Incoming]:
        incoming = Incoming(address, self._folder / uuid4().hex)
        self._open.add(incoming.folder)
        try:
            yield incoming
        finally:
            self._open.discard(incoming.folder)
            if incoming.stored:
                self._notify()

    def store(self, incoming: Incoming, content: bytes, *, is_ct: bool) -> int:
        """Returns the status of the C-STORE. Success means that the object is on disk."""
        if not incoming.stored:
            self._senders.append((incoming.folder, incoming.ae_title))
        status = self._keep(incoming, content, is_ct=is_ct)
        if status == SUCCESS:
            incoming.stored += 1
            self._notify()
        elif is_ct:
            incoming.lacks_images = True
        return status

    def release(self, incoming: Incoming) -> None:
        if incoming.stored and not incoming.lacks_images:
            self._released.append(incoming.folder)
            with suppress(OSError):
                (incoming.folder / UNFINISHED_NAME).unlink()
        refusal = self._refusals.get(incoming.address)
        if refusal and not incoming.refused and (incoming.stored or not refusal.of_images):
            self._refusals.pop(incoming.address, None)

    def refuse(self, incoming: Incoming, cause: str, remedy: str, *, of_images: bool = False) -> None:
        """Notes a refusal as a fault, so that a scanner which cannot get in does not go unseen."""
        incoming.refused = True
        address = incoming.address
        fault = Fault(f"receiver:{address}", f"The sender at {address} was refused: {cause}.", remedy)
        if fault not in self.faults():
            log.warning("%s", fault)
        self._refusals[address] = _Refusal(fault, time.monotonic(), of_images)
        self._notify()

    def _keep(self, incoming: Incoming, content: bytes, *, is_ct: bool) -> int:
        if len(content) > MAX_FILE_BYTES:
            cause = f"an object is past the limit of {MAX_FILE_BYTES >> 30} GiB"
            self.refuse(incoming, cause, "Have it send the chest alone.", of_images=True)
            return OUT_OF_RESOURCES
        if not _is_whole(content, is_ct=is_ct):
            self.refuse(incoming, "an object is cut short", "Have it send the study again.", of_images=True)
            return CANNOT_UNDERSTAND
        try:
            free_bytes = shutil.disk_usage(self._folder).free
            if free_bytes - len(content) < self._min_free_bytes:
                if free_bytes >= 2 * self._min_free_bytes:
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
                # A low disk is a fault of its own, which ends when there is room.
                log.error("An image from %s was refused: the disk is low.", incoming.address)
                return OUT_OF_RESOURCES
            if not (incoming.folder / UNFINISHED_NAME).exists():
                make_private_folder(incoming.folder)
                write_atomically(incoming.folder / UNFINISHED_NAME, b"", self._drafts)
            write_atomically(incoming.folder / f"{uuid4().hex}.dcm", content, self._drafts)
        except OSError as error:
            cause = f"an image cannot be written ({error.strerror})"
            self.refuse(incoming, cause, "Check the state folder's disk.", of_images=True)
            return OUT_OF_RESOURCES
        return SUCCESS


def _is_whole(content: bytes, *, is_ct: bool) -> bool:
    """Whether all that the object announces is there. A CT image must have the pixels for its matrix."""
    found = outline(BytesIO(content))
    if not found.whole or not is_ct:
        return found.whole
    file = found.elements
    frame_bits = (file.word("Rows") or 0) * (file.word("Columns") or 0) * (file.word("BitsAllocated") or 0)
    needed_bytes = frame_bits * (file.number("NumberOfFrames") or 1) / 8
    return found.pixel_offset is not None and (
        found.pixel_length is None or found.pixel_length >= needed_bytes
    )
