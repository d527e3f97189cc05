"""The DICOM server: pynetdicom's, with each connection on a thread of its own and under a deadline."""

import logging
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from socketserver import TCPServer
from threading import Thread
from typing import Any

from pynetdicom import AE, _config, evt
from pynetdicom.association import Association
from pynetdicom.pdu_primitives import SOPClassCommonExtendedNegotiation
from pynetdicom.service_class import StorageServiceClass
from pynetdicom.transport import AssociationServer, RequestHandler

from appliance.errors import InputError
from appliance.intake import connections
from appliance.intake.connections import Connection, Connections
from appliance.intake.listener import Listener
from appliance.intake.negotiation import CT_CLASSES, acceptable, is_storage
from appliance.intake.receiver import Incoming, Receiver

log = logging.getLogger(__name__)

# The result, source and reason of an A-ASSOCIATE-RJ (DICOM PS3.8 9.3.4).
_UNKNOWN_CALLER, _WRONG_TITLE, _TOO_MANY = (1, 1, 3), (1, 1, 7), (2, 3, 2)


@contextmanager
def listening(listener: Listener, receiver: Receiver) -> Iterator[None]:
    try:
        server = _Server(listener, receiver)
    except OSError as error:
        raise InputError(
            f"The receiver cannot listen on {listener.host}:{listener.port} ({error.strerror}); "
            "give another `host` or `port`."
        ) from error
    Thread(target=server.serve_forever, name="receiver", daemon=True).start()
    try:
        yield
    finally:
        server.shutdown()


class _Server(AssociationServer):
    request_queue_size = 128

    def __init__(self, listener: Listener, receiver: Receiver) -> None:
        self._listener, self._receiver, self._connections = listener, receiver, Connections()
        # It is not given to pynetdicom, which would shake hands in the loop that accepts connections.
        self._tls = listener.tls.context(server=True) if listener.tls else None
        _config.LOG_HANDLER_LEVEL = "none"
        entity = AE(listener.ae_title)
        entity.maximum_pdu_size = 1 << 20
        entity.acse_timeout, entity.network_timeout = connections.GREETING_S, None
        super().__init__(entity, (listener.host, listener.port), listener.ae_title, [], None, None, _Builder)

    def process_request(self, request: Any, client_address: Any) -> None:
        connection = self._connections.add(request, client_address[0])
        Thread(target=self._converse, args=(connection, client_address), daemon=True).start()

    def service_actions(self) -> None:
        self._connections.drop_overdue()
        super().service_actions()

    def shutdown(self) -> None:
        if self.socket:
            self.socket.shutdown(socket.SHUT_RDWR)  # This wakes the loop.
        TCPServer.shutdown(self)
        self.server_close()
        self._connections.drop_all()

    def _converse(self, connection: Connection, client_address: Any) -> None:
        try:
            with suppress(OSError), self._receiver.receiving(connection.address) as incoming:
                if self._greet(connection, incoming):
                    association = _Builder(connection.socket, client_address, self).association
                    self._run(association, connection, incoming)
        finally:
            self._connections.drop(connection)
            connection.socket.close()

    def _greet(self, connection: Connection, incoming: Incoming) -> bool:
        """Waits until it says something. pynetdicom would poll it a thousand times a second."""
        if self._tls:
            try:
                connection.socket = self._tls.wrap_socket(connection.socket, server_side=True)
            except ssl.SSLError as error:
                if not isinstance(error, ssl.SSLEOFError) and self._listener.titles_at(connection.address):
                    remedy = "Check `receiver.tls`, and the sender's certificates."
                    self._receiver.refuse(incoming, f"its TLS failed ({error.reason})", remedy)
                return False
        # Below TLS, which cannot peek.
        return bool(socket.socket.recv(connection.socket, 1, socket.MSG_PEEK))

    def _run(self, association: Any, connection: Connection, incoming: Incoming) -> None:
        def store(event: Any) -> int:
            is_ct = event.request.AffectedSOPClassUID in CT_CLASSES
            return self._receiver.store(incoming, event.encoded_dataset(), is_ct=is_ct)

        association.dul.socket.recv = connection.receive
        association.bind(evt.EVT_REQUESTED, lambda _: self._negotiate(association, connection, incoming))
        association.bind(evt.EVT_SOP_COMMON, _as_storage)
        association.bind(evt.EVT_DIMSE_RECV, lambda _: connection.rest())
        association.bind(evt.EVT_C_STORE, store)
        association.bind(evt.EVT_RELEASED, lambda _: self._receiver.release(incoming))
        association.run()

    def _negotiate(self, association: Any, connection: Connection, incoming: Incoming) -> None:
        """No class is supported until the caller is admitted, so an error here lets nothing in."""
        request = association.requestor.primitive
        if rejection := self._admit(request, connection, incoming):
            association.acse.send_reject(*rejection)
            association.kill()
            return
        proposed = request.presentation_context_definition_list
        association.acceptor.supported_contexts = supported = acceptable(proposed)
        if _ct_classes(proposed) and not _ct_classes(supported):
            cause = "it offers CT in no transfer syntax that can be read"
            remedy = "Have it send uncompressed, or in lossless JPEG, JPEG-LS or JPEG 2000."
            self._receiver.refuse(incoming, cause, remedy, of_images=True)

    def _admit(self, request: Any, connection: Connection, incoming: Incoming) -> tuple[int, int, int] | None:
        """Returns how to reject it, unless it is admitted."""
        listener, refuse = self._listener, partial(self._receiver.refuse, incoming)
        calling, called = request.calling_ae_title.strip(), request.called_ae_title.strip()
        incoming.ae_title, titles = calling, listener.titles_at(incoming.address)
        if not titles and calling not in listener.callers:
            # A stranger is no fault of ours, and must not be able to page anyone.
            log.warning(
                "The caller %r at %s was refused: `callers` lists neither.", calling, incoming.address
            )
            return _UNKNOWN_CALLER
        if calling not in titles:
            refuse(
                f"`receiver.callers` does not list {calling!r} there", "Add that pair, or correct the sender."
            )
            return _UNKNOWN_CALLER
        if called != listener.ae_title:
            refuse(f"it calls {called!r}", f"Have it call {listener.ae_title!r}.")
            return _WRONG_TITLE
        if not self._connections.admit(connection, calling):
            refuse(f"{connections.MAX_ASSOCIATIONS} associations are at work", "Have the senders open fewer.")
            return _TOO_MANY
        return None


class _Builder(RequestHandler):
    """Sets up an association as pynetdicom does, and leaves it to be run on the connection's thread."""

    association: Association

    def handle(self) -> None:
        self.association = self._create_association()


def _ct_classes(contexts: list[Any]) -> set[str]:
    return {context.abstract_syntax for context in contexts} & CT_CLASSES


def _as_storage(event: Any) -> dict[str, SOPClassCommonExtendedNegotiation]:
    """Tells pynetdicom that the classes which it does not know are stored like any other."""
    items = {}
    for context in event.assoc.acceptor.supported_contexts:
        if is_storage(context.abstract_syntax):
            items[context.abstract_syntax] = item = SOPClassCommonExtendedNegotiation()
            item.sop_class_uid, item.service_class_uid = context.abstract_syntax, StorageServiceClass.uid
    return items
