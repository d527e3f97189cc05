from datetime import timedelta

import pytest

from appliance.cli.tables import print_entries, print_results
from appliance.domain.result import Verdict
from appliance.domain.states import SeriesState
from appliance.ledger.entries import Entry
from appliance.terminal.output import print_json
from tests.appliance.service.kit import FINDING, make_result


@pytest.fixture(autouse=True)
def narrow_screen(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")


def make_entry(**fields):
    result = make_result()
    defaults = {name: getattr(result, name) for name in Entry.__struct_fields__ if hasattr(result, name)}
    defaults |= {
        "id": 1,
        "failure": None,
        "last_file_at": result.finished_at + timedelta(hours=1),
        "supersedes": None,
    }
    return Entry(**defaults | {"result": None, "revision": 0} | fields)


def test_findings_limitations_and_phantoms_are_shown(capsys):
    fields = {"findings": (FINDING,), "limitations": ("lung bases cut off",), "phantom": True}
    print_results([("study-7", make_result(verdict=Verdict.SUSPECTED, **fields))])
    shown = capsys.readouterr().out
    for words in (
        "SUSPECTED",
        "right central",
        "(-41, -8, -702)",
        "lung bases cut off",
        "PHANTOM",
        "study-7",
    ):
        assert words in shown


def test_not_detected_is_no_all_clear(capsys):
    print_results([("a", make_result())])
    shown = capsys.readouterr().out.lower()
    assert "radiologist" in shown
    assert not any(words in shown for words in ("negative", "ruled out", "normal"))


def test_text_from_a_scan_stays_text(capsys):
    result = make_result(accession="[/b]\x1b[2J\x9b", reason=":smile: [red]x")
    print_results([("\x1b", result)])
    print_json(result)
    shown = capsys.readouterr().out
    assert "[/b]\\x1b[2J\\x9b" in shown
    assert shown.count(":smile: [red]x") == 2
    assert not {"\x1b", "\x9b"} & set(shown)


def test_status_tells_a_standing_result_from_an_earlier_one(capsys):
    rerun = make_entry(state=SeriesState.DONE, result=make_result(), revision=2, supersedes=Verdict.SUSPECTED)
    print_entries([rerun, make_entry(state=SeriesState.QUEUED, result=make_result(), revision=1)])
    first, second = capsys.readouterr().out.split("queued")
    assert "supersedes: ! SUSPECTED" in first
    assert "Earlier result" in second
    assert "Earlier result" not in first


def test_row_without_a_result_has_the_same_fields():
    waiting = make_entry(state=SeriesState.QUEUED).as_json()
    assert waiting.keys() == make_entry(state=SeriesState.DONE, result=make_result()).as_json().keys()
    assert (waiting["verdict"], waiting["findings"], waiting["accession"]) == (None, (), "A1")
