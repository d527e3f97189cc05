"""`erase`, `backup` and `restore`."""

import gzip
import json
import shutil
import tarfile
import zipfile
from pathlib import Path

import pytest

from appliance.ledger.audit import read_audit
from appliance.ledger.database import reading
from appliance.ledger.entries import read_entries
from appliance.service.monitoring.health import read_health
from appliance.service.retention.archive import Archive
from tests.appliance.cli.commands import TINY, command, serving
from tests.appliance.delivery.servers import archive as pacs
from tests.appliance.service.kit import SLICES, eventually, write_tiny

JANE = {"PatientName": "Zwerdling^Jane", "PatientID": "MRN-4711"}
JOHN = {"PatientName": "Yarborough^John", "PatientID": "MRN-47110"}


def holding(folders, *words):
    """The paths under the folders that have any of the words in their name or among their bytes."""
    paths = (path for folder in folders for path in folder.rglob("*"))
    contents = {path: bytes(path) + (path.read_bytes() if path.is_file() else b"") for path in paths}
    return [path for path, content in contents.items() if any(word.encode() in content for word in words)]


def erase(bench, patient, *options, **more):
    where = "--state", bench.root, "--inbox", bench.inbox
    return command("erase", *where, "--patient-id", patient["PatientID"], *options, **more)


def sweep(bench):
    list(Archive(bench.root, bench.inbox, 0).sweep(bench.scheduler.seen, bench.scheduler.needed, bench.now))
    bench.wait(0.5)


def audited(state):
    with reading(state) as db:
        return [entry.action for entry in read_audit(db)]


def test_running_service_is_backed_up_erased_from_and_restored(tmp_path):
    inbox, state, file = tmp_path / "inbox", tmp_path / "state", tmp_path / "backup.tar"

    def done(count):
        entries = eventually(lambda: (e := read_entries(state)) and len(e) == count and e)
        eventually(lambda: all(entry.delivery == "sent" for entry in read_entries(state)))
        return sorted(entries, key=lambda entry: entry.accession)

    write_tiny(inbox / "Zwerdling_Jane" / "ct", "ACC-JANE", 1, **JANE)
    write_tiny(inbox / "CT1", "CLOT", 2, **JOHN)
    with pacs() as (peer, _):
        settings = f"""
            retention = {{ move_after_s = 0.2 }}
            pacs = [{{ name = "PACS", host = "127.0.0.1", port = {peer.port}, ae_title = "PACS" }}]"""
        with serving(TINY, inbox, state, settings) as daemon:
            jane, _ = done(2)
            eventually(lambda: not list(inbox.rglob("*.dcm")))
            before = read_entries(state)
            assert command("backup", "--state", state, file).exit_code == 0

            erased = command("erase", "--state", state, "--patient-id", "MRN-4711", "--yes")
            assert erased.exit_code == 0, erased.stderr
            assert f"PACS still holds what it was sent of study {jane.study_uid}" in erased.stdout
            marks = "Zwerdling", "ACC-JANE", jane.study_uid, jane.series_uid
            assert holding([state, inbox], *marks) == []
            assert len(holding([state / "scans"], "Yarborough")) == SLICES
            write_tiny(inbox / "CT1", "LATER", 3)
            assert done(2)[1].id == 3

            assert "would forget them: 1" in command("restore", "--state", state, file).stderr
            restored = command("restore", "--state", state, file, answer="y\n")
            assert (restored.exit_code, "erase them again" in restored.stderr) == (0, True)
            assert [entry for entry in read_entries(state) if entry.accession != "LATER"] == before
            assert (len(holding([state / "scans"], *marks)), audited(state)) == (SLICES, ["erase", "restore"])
            write_tiny(inbox / "CT1", "LAST", 4)
            eventually(lambda: [e.id > 3 for e in read_entries(state) if e.accession == "LAST"] == [True])
            eventually(lambda: read_health(state).well)
            assert (daemon.poll(), file.stat().st_mode & 0o777) == (None, 0o600)

    elsewhere = tmp_path / "elsewhere"
    assert command("restore", "--state", elsewhere, file).exit_code == 0
    for entry in read_entries(elsewhere):
        files = entry.result.files
        paths = [Path(path) for path in (files["json"], files["sr"], *files["key_images"])]
        assert all(path.is_relative_to(elsewhere) and path.exists() for path in paths)
        assert json.loads(paths[0].read_text())["files"] == files
    assert len(read_entries(elsewhere)) == 2


@pytest.mark.parametrize("packing", ["zip", "gztar"])
def test_archive_of_two_patients_keeps_the_other_one(bench, packing):
    bench.outbox("A", 1, **JANE), bench.outbox("B", 2, **JOHN)
    shutil.make_archive(bench.inbox / "both", packing, bench.root / "outbox")
    shutil.rmtree(bench.root / "outbox")
    bench.wait(6)
    sweep(bench)
    assert erase(bench, JANE, "--yes").exit_code == 0
    (kept,) = (bench.root / "scans").glob("*/*")
    if packing == "zip":
        with zipfile.ZipFile(kept) as packed:
            content = b"".join(map(packed.read, packed.namelist()))
    else:
        content = gzip.decompress(kept.read_bytes())
    assert (content.count(b"Zwerdling"), content.count(b"Yarborough")) == (0, SLICES)


def test_other_files_go_if_they_are_about_the_patient_alone(bench):
    bench.judge("B", 2, **JOHN)
    cut_short = bench.outbox("A", 1, **JANE)[0].read_bytes()[:1200]
    texts = {"README.TXT": "Patient: JANE ZWERDLING", "MRN-4711.pdf": "", "list.csv": "MRN-4711,MRN-47110"}
    for name, text in (texts | {"scanner.ini": "Jane of MRN-47110"}).items():
        (bench.inbox / name).write_text(text)
    (bench.root / "received" / "cut.dcm").write_bytes(cut_short)
    erased = erase(bench, JANE, "--yes")
    assert (erased.exit_code, "list.csv mentions this patient among others" in erased.stderr) == (1, True)
    assert {path.name for path in bench.inbox.glob("*") if path.suffix != ".dcm"} == {
        "list.csv",
        "scanner.ini",
    }
    assert (list((bench.root / "received").iterdir()), len(list(bench.inbox.glob("*.dcm")))) == ([], SLICES)


@pytest.mark.parametrize(("erased", "left"), [(JOHN, []), (JANE, [2])])
def test_images_that_first_came_under_a_wrong_name_go_with_their_true_patient(bench, erased, left):
    for folder, patient in (("wrong", JANE), ("right", JOHN)):
        write_tiny(bench.inbox / folder, f"ACC-{folder}", **patient)
        bench.wait(4)
    assert bench.entries[0].replaced_by == 2
    assert erase(bench, erased, "--yes").exit_code == 0
    assert ([entry.id for entry in bench.entries], holding([bench.root], "Zwerdling", "ACC-wrong")) == (
        left,
        [],
    )


def test_what_a_lost_ledger_left_behind_is_erased_too(bench):
    bench.judge("ACC-JANE", **JANE)
    shutil.rmtree(bench.root / "outbox")
    sweep(bench)
    bench.db.execute("DELETE FROM series")
    assert erase(bench, JANE, "--yes").exit_code == 0
    assert holding([bench.root], "Zwerdling", "ACC-JANE") == []


def test_nothing_is_erased_without_a_yes_or_for_an_id_that_is_unknown_or_ambiguous(bench):
    for seed, issuer in enumerate(["NORTH", "SOUTH"], 1):
        bench.judge("A", seed, IssuerOfPatientID=issuer, **JANE)
    refusals = {
        "--issuer.": erase(bench, JANE, "--yes"),
        "Zwerdling Jane for good": erase(bench, JANE, "--issuer", "NORTH"),
        "Nothing is held": erase(bench, {"PatientID": "MRN-471"}, "--yes"),
        "ID is empty": erase(bench, {"PatientID": " "}, "--yes"),
    }
    assert [(said in run.stderr, run.exit_code) for said, run in refusals.items()] == [(True, 2)] * 4
    assert (len(bench.entries), audited(bench.root)) == (2, [])
    assert erase(bench, JANE, "--issuer", "NORTH", answer="y\n").exit_code == 0
    assert (len(bench.entries), holding([bench.inbox], "NORTH"), audited(bench.root)) == (1, [], ["erase"])


def test_choosing_an_issuer_names_the_series_that_have_none(bench):
    bench.judge("A", 1, IssuerOfPatientID="NORTH", **JANE), bench.judge("B", 2, **JANE)
    assert "1 series with that ID and no issuer" in erase(bench, JANE, "--issuer=NORTH", "--yes").stderr
    assert (erase(bench, JANE, "--issuer=", "--yes").exit_code, bench.entries) == (0, [])


def test_backup_that_is_cut_short_or_foreign_changes_nothing_and_a_sound_one_mends_a_ledger(bench, tmp_path):
    bench.judge("CLOT")
    sweep(bench)
    file, bad, state = tmp_path / "backup.tar", tmp_path / "bad.tar", tmp_path / "state"
    assert "another disk" in command("backup", "--state", bench.root, bench.root / "backup.tar").stderr
    assert command("backup", "--state", bench.root, file, "--no-scans").exit_code == 0
    with tarfile.open(file) as archive:
        before_manifest = archive.getmembers()[-1].offset
    state.mkdir()
    (state / "ledger.sqlite3").write_bytes(b"overwritten" * 999)
    for content in (b"", b"not a tar" * 99, file.read_bytes()[:9000], file.read_bytes()[:before_manifest]):
        bad.write_bytes(content)
        assert "nothing was changed" in command("restore", "--state", state, bad, "--yes").stderr
    assert {path.name for path in state.rglob("*") if path.is_file()} == {"ledger.sqlite3", "daemon.lock"}
    assert command("restore", "--state", state, file).exit_code == 0
    assert ([entry.delivery for entry in read_entries(state)], list(state.glob("scans/*"))) == (
        ["pending"],
        [],
    )
