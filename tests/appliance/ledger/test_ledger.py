import sqlite3
from contextlib import closing

import pytest

from appliance.domain.states import DeliveryState, SeriesState
from appliance.errors import InputError
from appliance.imaging.series import find_series
from appliance.ledger.database import StaleStateError, move, open_database
from appliance.ledger.entries import read_entries
from appliance.ledger.ledger import Ledger
from appliance.state import LEDGER_NAME
from tests.appliance.service.kit import write_tiny


@pytest.fixture
def state(tmp_path):
    write_tiny(tmp_path / "scan")
    folder = tmp_path / "state #1?"
    folder.mkdir()
    with open_database(folder) as db:
        Ledger(db).receive(*find_series([tmp_path / "scan"]), {}, {b"1"})
    return folder


def sql(state, statement):
    with closing(sqlite3.connect(state / LEDGER_NAME)) as connection:
        return connection.execute(statement).fetchone()


def assert_refused(state, sentence):
    with pytest.raises(InputError, match=sentence):
        read_entries(state)
    with pytest.raises(InputError, match=sentence), open_database(state):
        pass


def test_wal_files_outlast_the_daemon_for_readers_who_cannot_make_them(state):
    read_entries(state)
    assert {f"{LEDGER_NAME}-wal", f"{LEDGER_NAME}-shm"} <= {path.name for path in state.iterdir()}
    assert sql(state, "PRAGMA journal_mode") == ("wal",)


def test_state_changes_only_from_the_one_that_was_read_and_only_as_the_table_allows(state):
    with open_database(state) as db:
        with pytest.raises(StaleStateError):
            move(db, 1, SeriesState.RUNNING, SeriesState.DONE)
        with pytest.raises(ValueError, match="from sent to pending"):
            move(db, 1, DeliveryState.SENT, DeliveryState.PENDING)
    assert sql(state, "SELECT state FROM series") == ("receiving",)


def test_ledger_of_a_later_release_is_refused(state):
    sql(state, "PRAGMA user_version = 999")
    assert_refused(state, "upgrade Clotwatch")


def test_another_programs_database_is_refused(tmp_path):
    sql(tmp_path, "CREATE TABLE recipes (name)")
    assert_refused(tmp_path, "another program")


def test_damaged_ledger_is_refused(tmp_path):
    (tmp_path / LEDGER_NAME).write_bytes(b"not a database" * 100)
    assert_refused(tmp_path, "restore")
