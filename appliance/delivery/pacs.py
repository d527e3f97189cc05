"""Delivery to a PACS, by C-STORE."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar

from appliance.delivery.destination import Destination, Payload, dicom_objects
from appliance.delivery.exchange import DeliveryError, Exchange
from appliance.delivery.receipt import Answer
from appliance.settings import OUR_AE_TITLE, AeTitle, Host, Port

_NO_CAPTURES = "it does not take Secondary Capture images; allow them there"


class Pacs(Destination, frozen=True, kw_only=True):
    needs_files: ClassVar[bool] = True
    host: Host
    port: Port
    ae_title: AeTitle
    our_ae_title: AeTitle = OUR_AE_TITLE

    def _send(self, payload: Payload, names: Sequence[str], exchange: Exchange) -> None:
        from pydicom import dcmread
        from pydicom.uid import SecondaryCaptureImageStorage

        paths = dicom_objects(payload.result)
        objects = {name: dcmread(paths[name]) for name in names}
        with self._association({each.SOPClassUID for each in objects.values()}, exchange) as association:
            accepted = {context.abstract_syntax for context in association.accepted_contexts}
            for name, dataset in objects.items():
                if dataset.SOPClassUID not in accepted:
                    is_page = dataset.SOPClassUID == SecondaryCaptureImageStorage
                    exchange.record(name, Answer.UNSUPPORTED, _NO_CAPTURES if is_page else None)
                    continue
                exchange.record(name, Answer.NONE)
                status = (
                    association.send_c_store(dataset).get("Status") if association.is_established else None
                )
                if status is None:
                    raise DeliveryError("it broke off the association; see its log")
                complaint = f"it refused the {name} with status {status:04X}; see its log"
                exchange.record(name, Answer.from_status(status), complaint)

    def _probe(self, exchange: Exchange) -> None:
        from pydicom.uid import SecondaryCaptureImageStorage

        with self._association({SecondaryCaptureImageStorage}, exchange) as association:
            if not association.accepted_contexts:
                raise DeliveryError(_NO_CAPTURES)

    @contextmanager
    def _association(self, classes: set[str], exchange: Exchange) -> Iterator[Any]:
        """An association on which the PACS has answered. It may have accepted none of the classes."""
        from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian
        from pynetdicom import AE, evt

        def adopt(event: Any) -> None:
            if connection := event.assoc.dul.socket.socket:
                exchange.adopt(connection)

        entity = AE(self.our_ae_title)
        # Later than the deadline: these only end the threads of an exchange that was cut.
        entity.connection_timeout = entity.acse_timeout = exchange.limit_s + 1
        entity.dimse_timeout = entity.network_timeout = exchange.limit_s + 1
        for sop_class in classes:
            entity.add_requested_context(sop_class, [ExplicitVRLittleEndian, ImplicitVRLittleEndian])
        association = entity.associate(
            self.host,
            self.port,
            ae_title=self.ae_title,
            tls_args=(self.tls.context(server=False), self.host) if self.tls else None,
            # The first comes before connecting. The second catches a cut that fell before the connection.
            evt_handlers=[(evt.EVT_ACSE_SENT, adopt), (evt.EVT_CONN_OPEN, adopt)],
        )
        if association.is_rejected:
            raise DeliveryError("it rejected the association; check both AE titles")
        if not association.is_established and not association.rejected_contexts:
            raise DeliveryError(f"it cannot be reached at {self.host}:{self.port}; check those, and `tls`")
        try:
            yield association
        except Exception:
            # A release would wait for an answer from a PACS that may have gone.
            association.abort()
            raise
        association.release()
