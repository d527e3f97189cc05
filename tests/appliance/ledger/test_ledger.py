import hashlib
import sqlite3
from contextlib import closing

import pytest

from appliance.errors import InputError
from appliance.imaging.series import find_series
from appliance.ledger import schema
from appliance.ledger.database import open_database
from appliance.ledger.entries import State, read_entries
from appliance.ledger.ledger import Ledger
from appliance.state import LEDGER_NAME
from tests.appliance.service.kit import make_result, write_tiny


@pytest.fixture
def state(tmp_path):
    write_tiny(tmp_path / "scan")
    folder = tmp_path / "state #1?"
    folder.mkdir()
    with open_database(folder) as db:
        ledger = Ledger(db)
        ledger.publish(
            ledger.receive(*find_series([tmp_path / "scan"])), make_result(), None, {b"1"}, State.DONE
        )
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


def test_released_migrations_are_never_edited():
    digests = [hashlib.sha256(step.encode()).hexdigest()[:12] for step in schema.MIGRATIONS]
    assert digests == ["c9e4e13ba4fc"]


def test_later_release_upgrades_the_ledger_and_keeps_its_rows(state, monkeypatch):
    before = read_entries(state)
    monkeypatch.setattr(schema, "MIGRATIONS", (*schema.MIGRATIONS, "ALTER TABLE series ADD note TEXT;"))
    with open_database(state):
        assert read_entries(state) == before
    assert sql(state, "PRAGMA user_version") == (len(schema.MIGRATIONS),)


def test_failed_upgrade_changes_nothing(state, monkeypatch):
    before = read_entries(state)
    monkeypatch.setattr(schema, "MIGRATIONS", (*schema.MIGRATIONS, "DELETE FROM results; NONSENSE;"))
    with pytest.raises(InputError), open_database(state):
        pass
    assert read_entries(state) == before


def test_ledger_of_a_later_release_is_refused(state):
    sql(state, "PRAGMA user_version = 999")
    assert_refused(state, "upgrade Clotwatch")


def test_another_programs_database_is_refused(tmp_path):
    sql(tmp_path, "CREATE TABLE recipes (name)")
    assert_refused(tmp_path, "another program")


def test_damaged_ledger_is_refused(tmp_path):
    (tmp_path / LEDGER_NAME).write_bytes(b"not a database" * 100)
    assert_refused(tmp_path, "restore")
