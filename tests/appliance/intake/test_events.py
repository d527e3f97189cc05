import threading

from appliance.intake.events import watch


def test_new_file_gives_a_hint(tmp_path):
    hint = threading.Event()
    with watch(tmp_path, hint.set):
        (tmp_path / "slice").touch()
        assert hint.wait(60)


def test_folder_that_cannot_be_watched_is_left_to_rescans(tmp_path, caplog):
    with watch(tmp_path / "missing", lambda: None):
        assert "relying on rescans" in caplog.text
