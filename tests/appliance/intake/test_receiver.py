"""The receiver, against dcmtk."""

import subprocess
from contextlib import contextmanager

import pytest

from appliance.errors import InputError
from appliance.imaging.reader import read_volume
from appliance.intake.inbox import Inbox
from appliance.intake.receiver import Listener, Receiver
from appliance.network import Tls
from tests.appliance.imaging.scans import assert_same, body, edit, write
from tests.appliance.peers import dcmtk, program, self_signed
from tests.appliance.service.kit import eventually, free_port

CALLERS = {"CT1": "127.0.0.0/8", "ELSEWHERE": "192.0.2.1"}


@contextmanager
def receiving(tmp_path, min_free_bytes=0, **settings):
    (tmp_path / "received").mkdir(exist_ok=True)
    receiver = Receiver(tmp_path / "received", tmp_path, min_free_bytes, lambda: None)
    listener = Listener(**{"callers": CALLERS, "host": "127.0.0.1", "port": free_port()} | settings)
    with receiver.listening(listener):
        yield receiver, listener.port


def arrivals(tmp_path):
    return list(Inbox(tmp_path / "received").rescan().values())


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
        assert eventually(lambda: receiver.finished(arrival))
    assert_same(read_volume(arrival.series), body())


@pytest.mark.parametrize("how", ["aborts", "associates twice"])
def test_only_one_released_association_means_that_the_sender_finished(tmp_path, how):
    files = write(tmp_path / "scan")
    with receiving(tmp_path) as (receiver, port):
        for batch in [["--abort", *files]] if how == "aborts" else [files[:6], files[6:]]:
            dcmtk("storescu", port, *batch)
    (arrival,) = arrivals(tmp_path)
    assert (arrival.series.slices, receiver.finished(arrival)) == (len(files), False)


def test_a_sender_that_was_refused_an_image_has_not_finished(tmp_path, monkeypatch):
    files = write(tmp_path / "scan")
    edit(files[-1:], ImageComments="x" * 9000)
    monkeypatch.setattr("appliance.intake.receiver.MAX_FILE_BYTES", files[0].stat().st_size + 1000)
    with receiving(tmp_path) as (receiver, port):
        dcmtk("storescu", port, "--no-halt", *files)
    (arrival,) = arrivals(tmp_path)
    assert (arrival.series.slices, receiver.finished(arrival)) == (len(files) - 1, False)


def test_only_listed_callers_at_their_addresses_are_answered(tmp_path, caplog):
    with receiving(tmp_path) as (_, port):
        answered = [
            caller for caller in (*CALLERS, "CT2") if not dcmtk("echoscu", port, caller=caller).returncode
        ]
        assert dcmtk("echoscu", port, "-aec", "WRONG").returncode
        with pytest.raises(InputError, match="cannot listen"), receiving(tmp_path, port=port):
            pass
    assert answered == ["CT1"]
    assert ("'CT2' at 127.0.0.1" in caplog.text, "calls 'WRONG'" in caplog.text) == (True, True)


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
