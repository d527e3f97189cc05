from threading import Event

import pytest
from msgspec.structs import replace
from pydicom.uid import Comprehensive3DSRStorage, SecondaryCaptureImageStorage
from pynetdicom import evt

from appliance.delivery.receipt import LASTING_REFUSALS
from appliance.network import Tls
from tests.appliance.delivery.servers import archive


def attempts(pacs, payload, most):
    receipts = [pacs.send(payload)]
    while receipts[-1].error and len(receipts) < most:
        receipts.append(pacs.send(payload, receipts[-1]))
    return receipts


def refusing(modality, status):
    return lambda event: status if event.dataset.Modality == modality else 0


def test_trusted_pacs_that_knows_no_sr_gets_the_key_images_and_that_is_noted(payload, trusted):
    context, tls = trusted
    with archive(classes=[SecondaryCaptureImageStorage], tls=context) as (pacs, offered):
        assert "cannot be reached" in replace(pacs, tls=Tls()).send(payload).error
        receipt = replace(pacs, tls=tls).send(payload)
    assert (receipt.error, receipt.note, offered) == (None, "without the SR, which it does not take", ["OT"])


@pytest.mark.parametrize(("status", "tries"), [(0xA900, 1), (0xC000, LASTING_REFUSALS)])
def test_class_that_is_negotiated_and_then_refused_is_given_up(payload, status, tries):
    with archive(refusing("SR", status)) as (pacs, offered):
        receipt = attempts(pacs, payload, most=10)[-1]
    assert (receipt.error, receipt.left_out, offered) == (None, ["SR"], ["OT"] + ["SR"] * tries)


def test_retry_sends_only_what_is_missing(payload):
    statuses = iter([0, 0xA700, 0])
    with archive(lambda event: next(statuses)) as (pacs, offered):
        first, second = attempts(pacs, payload, most=2)
    assert "refused the SR with status A700" in first.error
    assert (second.error, second.note, offered) == (None, None, ["OT", "SR", "SR"])


def test_object_that_was_stored_unanswered_and_is_then_called_a_duplicate_has_arrived(payload):
    held = set()

    def store(event):
        duplicate = event.dataset.SOPInstanceUID in held
        held.add(event.dataset.SOPInstanceUID)
        if len(held) == 1:
            event.assoc.abort()
        return 0x0111 if duplicate else 0

    with archive(store) as (pacs, offered):
        first, second = attempts(pacs, payload, most=2)
    assert (first.may_have_arrived, "broke off" in first.error) == (True, True)
    assert (second.error, second.note, offered) == (None, None, ["OT", "SR", "OT"])


def test_pacs_that_takes_no_key_image_gets_the_rest_once_and_shows_as_failing(payload):
    with archive(classes=[Comprehensive3DSRStorage]) as (pacs, offered):
        assert "Secondary Capture" in attempts(pacs, payload, most=2)[-1].error
        assert "Secondary Capture" in pacs.probe()
    assert offered == ["SR"]


def test_pacs_that_stops_reading_is_given_up_on_at_the_deadline(payload):
    freed = Event()

    def freeze(event):
        if event.data[0] == 4:  # The first P-DATA.
            freed.wait(60)

    with archive(handlers=[(evt.EVT_DATA_RECV, freeze)], timeout_s=1) as (pacs, offered):
        receipt = pacs.send(payload)
        assert (offered, "within 1 s" in receipt.error) == ([], True)
        freed.set()
