"""A state folder that release 0.1.0 wrote, with its inbox and what its `status --json` printed.

Its PACS and pager went down after series 4, and its daemon was killed while it drew series 8.

1. `suspected`, delivered and acknowledged
2. `not_detected`, delivered
3. `suspected`, delivered under the wrong patient
4. The same under the right patient
5. `suspected`, pending, with an acknowledgement that the daemon has not seen
6. Anonymised, and so held back
7. Failed, pending
8. `suspected`, pending, with no images yet
9. Not yet analysed
"""

import json
import tarfile
from pathlib import Path

import msgspec
import pytest

from appliance.ledger.entries import read_entries
from tests.appliance.cli.commands import ROOT, TINY, serving
from tests.appliance.delivery.servers import archive
from tests.appliance.peers import pager
from tests.appliance.service.kit import eventually, write_tiny

#: Results name their files by absolute paths. The daemon was given this one, so the folder can lie anywhere.
HERE = Path("/proc/self/cwd")


@pytest.fixture
def before(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("state-0.1.0.tar.xz")) as packed:
        packed.extractall(tmp_path, filter="data")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.chdir(tmp_path)
    return [json.loads(line) for line in Path("status.jsonl").read_text().splitlines()]


def statuses():
    return json.loads(msgspec.json.encode([entry.as_json() for entry in read_entries(HERE / "state")]))


def keeps(new, old):
    """Whether `new` has all that `old` has. It may have more fields."""
    if isinstance(old, dict):
        return all(keeps(new[key], value) for key, value in old.items() if key != "daemon")
    if isinstance(old, list):
        return len(new) == len(old) and all(map(keeps, new, old, strict=True))
    return new == old


def test_status_reads_it_whole_before_any_daemon_has_upgraded_it(before):
    assert [keeps(new, old) for new, old in zip(statuses(), before, strict=True)] == [True] * 9


def test_daemon_delivers_what_was_pending_repeats_nothing_and_corrects_an_old_alert(before, tmp_path):
    with pager() as (url, heard), archive() as (pacs, stored):
        settings = f"""
            retention = {{ scans_days = 36500, results_days = 36500 }}
            pacs = [{{ name = "pacs", host = "127.0.0.1", port = {pacs.port}, ae_title = "PACS" }}]
            webhook = [{{ name = "pager", url = "{url}" }}]"""
        with serving(TINY, HERE / "inbox", HERE / "state", settings, cwd=tmp_path):
            delivered = ["sent", "held", "sent", "sent", "sent"]
            eventually(lambda: [row["delivery"] for row in statuses()[4:]] == delivered, patience_s=240)
            after = statuses()
            assert sorted(page["id"] for page in heard) == sorted([before[4]["id"], before[7]["id"]])
            assert (stored.count("SR"), stored.count("SEG")) == (4, 2)
            write_tiny(tmp_path / "scan", "CLOT", 1, PatientID="CORRECTED")[0].parent.rename("inbox/again")
            eventually(lambda: len(heard) == 3)
    assert all(keeps(after[index], before[index]) for index in (0, 1, 2, 3, 5))
    assert [row["series"] for row in after if row["acknowledged_by"]] == [1, 5]
    assert [row["revision"] for row in after] == [1] * 9
    corrected = heard[2]["replaces"]
    assert (corrected["id"], corrected["other_patient"]) == (before[0]["id"], True)
