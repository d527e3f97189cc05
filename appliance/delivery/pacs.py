"""Delivery to a PACS, by C-STORE."""

from typing import Any, ClassVar

from appliance.delivery.destination import TIMEOUT_S, DeliveryError, Destination, Payload
from appliance.domain.result import Result
from appliance.network import Tls, send_promptly
from appliance.settings import OUR_AE_TITLE, AeTitle, Port

_NO_CAPTURES = "the PACS does not take Secondary Capture images; allow them there"


class Pacs(Destination, frozen=True, kw_only=True):
    needs_files: ClassVar[bool] = True
    host: str
    port: Port
    ae_title: AeTitle
    our_ae_title: AeTitle = OUR_AE_TITLE
    tls: Tls | None = None

    def wants(self, result: Result) -> bool:
        return True

    def check(self) -> None:
        if self.tls:
            self.tls.context(server=False)

    def send(self, payload: Payload) -> str | None:
        """Key images go first, and must be taken. An archive that knows no SEG or SR still gets those."""
        from pydicom import dcmread
        from pynetdicom.status import code_to_category

        files = payload.result.files
        paths = [*files["key_images"], *(str(files[kind]) for kind in ("seg", "sr") if kind in files)]
        objects = [dcmread(path) for path in paths]
        association = self._associate({dataset.SOPClassUID for dataset in objects})
        try:
            known = {context.abstract_syntax for context in association.accepted_contexts}
            if objects[0].SOPClassUID not in known:
                raise DeliveryError(_NO_CAPTURES)
            for dataset in (dataset for dataset in objects if dataset.SOPClassUID in known):
                status = association.send_c_store(dataset).get("Status")
                if status is None:
                    raise DeliveryError("the PACS broke off; see its log")
                if code_to_category(status) not in ("Success", "Warning"):
                    raise DeliveryError(f"the PACS refused an object with status {status:04X}; see its log")
        finally:
            association.release()
        unknown = [dataset.Modality for dataset in objects if dataset.SOPClassUID not in known]
        return f"without the {' and '.join(unknown)}, which the PACS does not take" if unknown else None

    def echo(self) -> None:
        """Raises unless it would take our key images now. Nothing is stored."""
        from pydicom.uid import SecondaryCaptureImageStorage

        self._associate({SecondaryCaptureImageStorage}).release()

    def _associate(self, classes: set[str]) -> Any:
        from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian
        from pynetdicom import AE, evt

        entity = AE(self.our_ae_title)
        entity.connection_timeout = entity.acse_timeout = entity.dimse_timeout = TIMEOUT_S
        for sop_class in classes:
            entity.add_requested_context(sop_class, [ExplicitVRLittleEndian, ImplicitVRLittleEndian])
        association = entity.associate(
            self.host,
            self.port,
            ae_title=self.ae_title,
            tls_args=(self.tls.context(server=False), self.host) if self.tls else None,
            evt_handlers=[(evt.EVT_CONN_OPEN, send_promptly)],
        )
        if association.is_rejected:
            raise DeliveryError("the PACS rejected the association; check both AE titles")
        if not association.is_established and association.rejected_contexts:
            raise DeliveryError(_NO_CAPTURES)
        if not association.is_established:
            raise DeliveryError(
                f"the PACS cannot be reached at {self.host}:{self.port}; check those, and `tls`"
            )
        return association
