"""The DICOM receiver. What it is sent becomes files that the intake reads like any others."""

import logging
import shutil
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import Annotated, Any
from uuid import uuid4
from weakref import WeakKeyDictionary, WeakSet

import msgspec

from appliance.errors import InputError
from appliance.imaging.header import MAX_FILE_BYTES
from appliance.intake.inbox import Arrival
from appliance.network import Tls, send_promptly
from appliance.settings import OUR_AE_TITLE, AeTitle, Port, Section
from appliance.storage import make_private_folder, write_atomically

log = logging.getLogger(__name__)

SUCCESS, OUT_OF_RESOURCES = 0x0000, 0xA700
#: Of an A-ASSOCIATE-RJ: for good, by the service user, for a calling AE title that is not recognised.
_UNKNOWN_CALLER = (1, 1, 3)


class Listener(Section, frozen=True, kw_only=True):
    #: Who may send: each AE title with its address or network.
    callers: Annotated[dict[AeTitle, str], msgspec.Meta(min_length=1)]
    host: str = "0.0.0.0"
    port: Port = 11112
    ae_title: AeTitle = OUR_AE_TITLE
    tls: Tls | None = None

    def __post_init__(self) -> None:
        for network in self.callers.values():
            ip_network(network)

    def admits(self, ae_title: str, address: str) -> bool:
        return ae_title in self.callers and ip_address(address) in ip_network(self.callers[ae_title])


class Receiver:
    """Each association gets a folder of its own. No name comes from the sender."""

    def __init__(self, folder: Path, drafts: Path, min_free_bytes: float, notify: Callable[[], None]) -> None:
        self._folder, self._drafts = folder, drafts
        self._min_free_bytes, self._notify = min_free_bytes, notify
        self._open: WeakKeyDictionary[Any, Path] = WeakKeyDictionary()
        #: Associations of which an image was refused. Their release does not make a series whole.
        self._wanting: WeakSet[Any] = WeakSet()
        self._released: deque[Path] = deque(maxlen=256)

    def finished(self, arrival: Arrival) -> bool:
        """Whether it all came in one association, which the sender then released.

        Some senders open one for each image, or for each batch; then a release says nothing.
        """
        folders = {path.parent for path in arrival.series.files}
        return arrival.series.slices > 1 and len(folders) == 1 and folders <= set(self._released.copy())

    @contextmanager
    def listening(self, listener: Listener) -> Iterator[None]:
        from pynetdicom import AE, _config, evt
        from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]

        # Any storage class, in the sender's first choice of transfer syntax.
        _config.UNRESTRICTED_STORAGE_SERVICE = True
        _config.LOG_HANDLER_LEVEL = "none"
        entity = AE(listener.ae_title)
        entity.require_called_aet = True
        entity.maximum_pdu_size = 1 << 20
        entity.add_supported_context(Verification)
        handlers: list[Any] = [
            (evt.EVT_REQUESTED, _admit, [listener]),
            (evt.EVT_C_STORE, self._store),
            (evt.EVT_RELEASED, self._release),
            (evt.EVT_CONN_OPEN, send_promptly),
        ]
        context = listener.tls.context(server=True) if listener.tls else None
        try:
            entity.start_server((listener.host, listener.port), False, context, handlers)
        except OSError as error:
            raise InputError(
                f"The receiver cannot listen on {listener.host}:{listener.port} ({error.strerror}); "
                "give another `host` or `port`."
            ) from error
        try:
            yield
        finally:
            entity.shutdown()

    def _store(self, event: Any) -> int:
        status = self._keep(event)
        if status != SUCCESS:
            self._wanting.add(event.assoc)
        return status

    def _keep(self, event: Any) -> int:
        content = event.encoded_dataset()
        if len(content) > MAX_FILE_BYTES:
            log.error("An image was refused: it is past the limit of %d GiB.", MAX_FILE_BYTES >> 30)
            return OUT_OF_RESOURCES
        if shutil.disk_usage(self._folder).free - len(content) < self._min_free_bytes:
            log.error("An image was refused: the disk is low.")
            return OUT_OF_RESOURCES
        try:
            folder = self._open.setdefault(event.assoc, self._folder / uuid4().hex)
            make_private_folder(folder)
            write_atomically(folder / f"{uuid4().hex}.dcm", content, self._drafts)
        except OSError as error:
            log.error("An image was refused: it cannot be written (%s).", error.strerror)
            return OUT_OF_RESOURCES
        self._notify()
        return SUCCESS

    def _release(self, event: Any) -> None:
        if (folder := self._open.pop(event.assoc, None)) and event.assoc not in self._wanting:
            self._released.append(folder)
            self._notify()


def _admit(event: Any, listener: Listener) -> None:
    """pynetdicom itself refuses a wrong called title, but says so only in a log that we do not keep."""
    request, address = event.assoc.requestor.primitive, event.assoc.requestor.address
    calling, called = request.calling_ae_title.strip(), request.called_ae_title.strip()
    if not listener.admits(calling, address):
        log.warning("The caller %r at %s was refused: `callers` does not list that pair.", calling, address)
        event.assoc.acse.send_reject(*_UNKNOWN_CALLER)
        event.assoc.kill()
    elif called != listener.ae_title:
        log.warning(
            "The caller %r was refused: it calls %r, and we are %r.", calling, called, listener.ae_title
        )
