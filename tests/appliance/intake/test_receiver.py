"""The receiver, against dcmtk."""

import subprocess

import pytest
from pydicom import dcmread, uid
from pynetdicom import _config

from appliance.domain.states import Transfer
from appliance.errors import InputError
from appliance.imaging.reader import read_volume
from appliance.intake.receiver import Receiver
from appliance.network import Tls
from tests.appliance.imaging.scans import assert_same, body, edit, write
from tests.appliance.intake.senders import CALLERS, arrivals, associate, receiving, settled
from tests.appliance.peers import dcmtk, program, self_signed


@pytest.mark.parametrize(
    ("compress", "offer"), [(None, "-xi"), ("dcmcjpeg", "-xs"), ("dcmcjpls", "-xt"), ("dcmcrle", "-xr")]
)
def test_what_is_stored_reads_as_what_was_sent(tmp_path, compress, offer):
    files = write(tmp_path / "scan")
    for file in files if compress else ():
        subprocess.check_call([program(compress), file, file])
    with receiving(tmp_path) as (receiver, port):
        assert dcmtk("storescu", port, offer, *files).returncode == 0
        (arrival,) = arrivals(tmp_path)
        assert settled(receiver, arrival) is Transfer.RELEASED
    assert_same(read_volume(arrival.series), body())


@pytest.mark.parametrize(
    ("how", "known"), [("aborts", Transfer.BROKEN), ("associates twice", Transfer.UNKNOWN)]
)
def test_only_one_released_association_means_that_the_sender_finished(tmp_path, how, known):
    files = write(tmp_path / "scan")
    with receiving(tmp_path) as (receiver, port):
        for batch in [["--abort", *files]] if how == "aborts" else [files[:6], files[6:]]:
            dcmtk("storescu", port, *batch)
    (arrival,) = arrivals(tmp_path)
    assert (arrival.series.slices, settled(receiver, arrival)) == (len(files), known)
    after_restart = Receiver(tmp_path / "received", tmp_path, 0, lambda: None)
    assert after_restart.transfer(arrival) is known


def test_a_sender_that_was_refused_an_image_has_not_finished(tmp_path, monkeypatch):
    files = write(tmp_path / "scan")
    edit(files[-1:], ImageComments="x" * 9000)
    monkeypatch.setattr("appliance.intake.receiver.MAX_FILE_BYTES", files[0].stat().st_size + 1000)
    with receiving(tmp_path) as (receiver, port):
        dcmtk("storescu", port, "--no-halt", *files)
    (arrival,) = arrivals(tmp_path)
    assert (arrival.series.slices, settled(receiver, arrival)) == (len(files) - 1, Transfer.BROKEN)


def test_only_listed_callers_at_their_addresses_are_answered(tmp_path, caplog):
    with receiving(tmp_path) as (_, port):
        answered = [
            caller for caller in (*CALLERS, "CT2") if not dcmtk("echoscu", port, caller=caller).returncode
        ]
        assert dcmtk("echoscu", port, "-aec", "WRONG").returncode
        with pytest.raises(InputError, match="cannot listen"), receiving(tmp_path, port=port):
            pass
    assert answered == ["CT1"]
    assert all(text in caplog.text for text in ("at 127.0.0.1", "'CT2'", "calls 'WRONG'"))


def test_low_disk_is_refused_and_nothing_is_kept(tmp_path):
    with receiving(tmp_path, min_free_bytes=1e18) as (_, port):
        sent = dcmtk("storescu", port, "-v", *write(tmp_path / "scan"))
    assert (sent.returncode != 0, "OutOfResources" in sent.stderr, arrivals(tmp_path)) == (True, True, [])


def test_tls_admits_only_a_certificate_that_the_authority_vouches_for(tmp_path):
    key, certificate = self_signed(tmp_path)
    ways = {
        "plain": [],
        "anonymous": ["+tla", "+cf", certificate],
        "known": ["+tls", key, certificate, "+cf", certificate],
    }
    with receiving(tmp_path, tls=Tls(certificate=certificate, key=key, ca=certificate)) as (_, port):
        assert [way for way, options in ways.items() if not dcmtk("echoscu", port, *options).returncode] == [
            "known"
        ]


def test_transfer_is_open_while_its_association_is_and_sending_it_again_mends_an_abort(tmp_path):
    files = write(tmp_path / "scan")
    with receiving(tmp_path) as (receiver, port):
        association = associate(port)
        assert [association.send_c_store(file).Status for file in files[:2]] == [0, 0]
        assert receiver.transfer(*arrivals(tmp_path)) is Transfer.OPEN
        association.abort()
        dcmtk("storescu", port, *files)
        assert settled(receiver, *arrivals(tmp_path)) is Transfer.UNKNOWN


@pytest.mark.parametrize(
    ("offered", "chosen"),
    [
        *(
            ([first, uid.ExplicitVRLittleEndian], uid.ExplicitVRLittleEndian)
            for first in (
                "1.2.840.10008.1.2.4.110",
                uid.JPEGExtended12Bit,
                uid.JPEG2000,
                "1.2.840.113619.5.2",
            )
        ),
        ([uid.JPEGLSLossless, uid.ExplicitVRLittleEndian], uid.JPEGLSLossless),
        ([uid.MPEG2MPML, uid.JPEG2000], uid.JPEG2000),
    ],
)
def test_syntax_that_can_be_read_is_chosen_and_lossless_first(tmp_path, offered, chosen):
    with receiving(tmp_path) as (_, port):
        association = associate(port, offered)
        assert [context.transfer_syntax for context in association.accepted_contexts] == [[chosen]]
        association.release()


def test_sender_with_no_readable_syntax_is_a_fault_until_its_images_get_in(tmp_path):
    with receiving(tmp_path) as (receiver, port):
        assert not associate(port, ["1.2.840.113619.5.2"]).is_established
        assert dcmtk("echoscu", port).returncode == 0
        assert ["no transfer syntax" in fault.problem for fault in receiver.faults()] == [True]
        dcmtk("storescu", port, *write(tmp_path / "scan"))
        settled(receiver, *arrivals(tmp_path))
        assert receiver.faults() == []


def test_stranger_is_no_fault(tmp_path):
    with receiving(tmp_path, callers={"ELSEWHERE": "192.0.2.1"}) as (receiver, port):
        assert (associate(port).is_rejected, receiver.faults()) == (True, [])


def test_vendor_s_private_class_is_stored(tmp_path):
    dataset = dcmread(write(tmp_path / "scan")[0])
    dataset.SOPClassUID = private = "1.3.12.2.1107.5.9.1"
    with receiving(tmp_path) as (_, port):
        association = associate(port, sop_class=private)
        assert association.send_c_store(dataset).Status == 0
        association.release()


@pytest.mark.parametrize("how", ["file is cut", "pixels are too few", "pixels are missing"])
def test_truncated_image_is_refused_and_not_kept(tmp_path, how, monkeypatch):
    file = write(tmp_path / "scan")[0]
    dataset = dcmread(file)
    dataset.PixelData = dataset.PixelData[:-100]
    if how == "pixels are missing":
        del dataset.PixelData
    file.write_bytes(file.read_bytes()[:-100])
    monkeypatch.setattr(_config, "STORE_SEND_CHUNKED_DATASET", True)
    with receiving(tmp_path) as (receiver, port):
        association = associate(port, [dataset.file_meta.TransferSyntaxUID])
        assert association.send_c_store(file if how == "file is cut" else dataset).Status == 0xC000
        association.release()
    assert (list((tmp_path / "received").iterdir()), len(receiver.faults())) == ([], 1)
