"""The dashboard under Textual's pilot, on a real ledger."""

import asyncio
import shutil
import subprocess
import time
from datetime import UTC, datetime
from getpass import getuser

import pytest
from PIL import Image, ImageDraw

from appliance.dashboard import app, queue
from appliance.dashboard.app import Dashboard
from appliance.dashboard.feed import Pulse
from appliance.domain.about import About
from appliance.service.monitoring import faults
from appliance.service.monitoring.health import Beat, GpuLoad, Health, Liveness
from appliance.service.monitoring.heartbeat import Heartbeat
from appliance.service.trail import read_trail
from tests.appliance.cli.commands import INSTALLED
from tests.appliance.peers import program
from tests.appliance.service.kit import eventually


@pytest.fixture
def busy(bench):
    Heartbeat(bench.root).beat(About("default", "cpu"))
    bench.judge("CLOT", 1, PatientName="[red]DOE^\x1b[2JJANE")
    bench.judge("CLEAR", 2)
    bench.judge("BREAKS", 3)
    bench.send(bench.outbox("NEXT", 4)[:3])
    bench.wait(0.25)
    return bench


def drive(state, script):
    """`script` is given a function that presses keys and returns the screen's text."""

    async def run():
        dashboard, bells = Dashboard(state), []
        dashboard.bell = lambda: bells.append(1)
        async with dashboard.run_test(size=(80, 24)) as pilot:

            async def press(*keys):
                await pilot.press(*keys)
                await dashboard.poll()
                await pilot.pause()
                return "\n".join(strip.text for strip in dashboard.screen._compositor.render_strips())

            press.bells, press.click = bells, pilot.click
            await script(press)

    asyncio.run(run())


def test_faults_show_in_the_banner_with_what_to_do_and_leave_room_for_the_alert(busy):
    async def script(press):
        many = [faults.cannot_write("Full"), *[faults.INBOX_UNREACHABLE] * 9]
        Heartbeat(busy.root).beat(About("default", "cpu"), many)
        screen = " ".join((await press()).split())
        assert all(said in screen for said in ("UNWELL", "Mount the share", "8 more", "NEW ! SUSPECTED"))

    drive(busy.root, script)


def test_suspected_is_pinned_and_rings_once_until_it_is_acknowledged(busy):
    async def script(press):
        screen = await press()
        assert (
            screen.index("NEW ! SUSPECTED")
            < screen.index("? not assessable")
            < screen.index("o not detected")
        )
        for words in ("● running", "1 suspected study", "NEXT", "↓ receiving    3 sl", "4 to deliver"):
            assert words in screen
        assert "to acknowledge" not in await press("a")
        busy.wait(0.25)
        screen = await press()
        assert screen.index("o not detected") < screen.index("✓   ! SUSPECTED")
        assert (len(press.bells), bool(busy.entries[0].acknowledged_by)) == (1, True)

    drive(busy.root, script)


def test_new_alert_rings_and_does_not_take_the_cursor(busy):
    async def script(press):
        await press()
        busy.judge("CLOT", 9)
        await press()
        assert "1 suspected study" in await press("a")
        busy.wait(0.25)
        assert [entry.id for entry in busy.entries if entry.acknowledged_by] == [1]
        assert len(press.bells) == 2

    drive(busy.root, script)


def test_names_are_hidden_stay_text_and_hide_again(busy, monkeypatch):
    async def script(press):
        assert "DOE" not in await press() + await press("enter")
        assert "[red]DOE \\x1b[2JJANE" in await press("n")
        assert "[red]DOE" in await press("escape")
        monkeypatch.setattr(app, "NAMES_S", 0.01)
        await press("n", "n")
        await asyncio.sleep(0.1)
        assert "DOE" not in await press()

    drive(busy.root, script)


def test_search_filter_retry_and_the_mouse(busy):
    async def script(press):
        screen = await press("slash", *"doe", "enter")
        assert ("! SUSPECTED" in screen, "o not detected" in screen) == (True, False)
        screen = await press("escape", "slash", *"series", "space", "2", "enter")
        assert ("! SUSPECTED" in screen, "o not detected" in screen) == (False, True)
        assert "(none)" in await press("slash", "%")
        assert "! SUSPECTED" not in await press("escape", "f", "f")
        await press.click("Detections", offset=(10, 0))
        assert "RuntimeError" in await press()
        await press("r")
        busy.wait(3)
        assert busy.analysed.count("BREAKS") == 2
        assert "Acknowledge it" in await press("escape", "question_mark")

    drive(busy.root, script)


def test_review_shows_at_once_is_recorded_with_its_reader_and_counts_once(busy):
    async def script(press):
        await press()
        assert "not reviewed" in await press("v")
        screen = await press("w", "y", "down", "w")
        assert screen.index(f"right, {getuser()}, ") < screen.index(f"wrong, {getuser()}, ")
        busy.wait(0.25)
        assert "Agreed: suspected 1/1, findings 0/1." in await press()
        await press("escape", "down", "down", "enter", "v", "m")
        busy.wait(0.25)
        assert "Review: an embolus was missed" in await press("escape")
        screen = await press("escape")
        assert "Agreed: suspected 1/1, not detected 0/1, findings 0/1. Missed: 1." in screen
        assert "; miss" in screen

    drive(busy.root, script)


def test_audit_hears_of_each_name_before_it_is_shown(busy):
    async def script(press):
        await press()
        await press("enter", "escape", "n")
        busy.judge("CLOT", 9)
        await press()
        trail = [(entry.action, entry.series) for entry in read_trail(busy.root)]
        assert trail == [("open", (1,)), ("reveal", (1, 2, 3)), ("reveal", (5,))]
        await press("n")
        shutil.rmtree(busy.root / "requests")
        assert "DOE" not in await press("n")
        assert "Not acknowledged" in await press("enter")

    drive(busy.root, script)


def test_row_gives_the_whole_summary_and_the_year_unless_it_is_this_one(bench):
    today = datetime.now(UTC).astimezone()
    bench.judge("CLOT", 1, StudyDate="20190304")
    bench.judge("CLEAR", 2, StudyDate=f"{today:%Y%m%d}", StudyTime="0905")

    async def script(press):
        screen = await press()
        for words in (bench.entries[0].result.summary, "2019-03-04", f" {today:%m-%d} 09:05"):
            assert words in screen

    drive(bench.root, script)


def test_stale_data_and_a_dead_daemon_are_unmistakable(busy, tmp_path):
    async def dead(press):
        screen = await press()
        assert ("✗ STOPPED" in screen, "No scan is being analysed" in screen) == (True, True)
        (tmp_path / "ledger.sqlite3").write_text("damaged" * 99)
        assert "out of date" in await press()
        (tmp_path / "ledger.sqlite3").unlink()
        assert "out of date" not in await press()

    drive(tmp_path, dead)


@pytest.mark.parametrize(
    ("size", "keys"),
    [((80, 24), []), ((80, 24), ["t", "enter"]), ((80, 24), ["v"]), ((140, 40), ["n"])],
    ids=["small", "light", "review", "large"],
)
def test_snapshot(busy, snap_compare, monkeypatch, size, keys):
    then = datetime(2027, 1, 2, 13, 5, tzinfo=UTC)
    beat = Beat(started_at=then, at=then, about=About("default", "tensorrt"), gpu=GpuLoad(12, 1.4, 8))
    monkeypatch.setattr(app.feed, "read_pulse", lambda _: Pulse(Health(Liveness.RUNNING, beat), 412, None))
    monkeypatch.setattr(queue, "age", lambda _: "2 s")
    monkeypatch.setattr("appliance.dashboard.health.minute", lambda _: "01-02 13:05")
    picture = Image.radial_gradient("L").convert("RGB")
    ImageDraw.Draw(picture).circle((128, 128), 40, outline=(255, 196, 0))
    picture.save(busy.root / "preview.png")
    with busy.db:
        busy.db.execute(
            """UPDATE results SET published_at = last_file_at, json = json_set(
                json, '$.timings_ms', json_object('read', 200, 'detect', 900 * id), '$.files.preview', ?)""",
            (str(busy.root / "preview.png"),),
        )

    async def settle(pilot):
        for key in ["", *keys]:
            await pilot.press(*[key] * bool(key))
            await pilot.app.poll()

    assert snap_compare(Dashboard(busy.root), terminal_size=size, run_before=settle)


def test_crash_prints_no_patient(busy, monkeypatch, capfd):
    monkeypatch.setattr("appliance.dashboard.detections._remarks", lambda study: 1 / 0)
    Dashboard(busy.root).run(headless=True)
    said = "".join(capfd.readouterr())
    assert ("ZeroDivisionError" in said, "DOE" in said) == (True, False)


@pytest.fixture
def tmux(tmp_path):
    def tmux(*words):
        return subprocess.run(
            [program("tmux"), "-u", "-S", tmp_path / "tmux", *words], capture_output=True, text=True
        )

    yield tmux
    tmux("kill-server")


def until_suspected(tmux, *command):
    tmux("new-session", "-d", "-x", "80", "-y", "24", *INSTALLED, *command)
    eventually(lambda: time.sleep(0.2) or "NEW ! SUSPECTED" in tmux("capture-pane", "-p").stdout, 180)


def test_in_a_real_terminal(busy, tmux):
    until_suspected(tmux, "dashboard", "--state", busy.root)
    tmux("send-keys", "a")
    eventually(lambda: busy.wait(0.25) or busy.entries[0].acknowledged_by)
    tmux("send-keys", "q")
    eventually(lambda: tmux("has-session").returncode)


def test_demo_in_a_real_terminal(tmux):
    until_suspected(tmux, "demo")
    tmux("send-keys", "q")
    eventually(lambda: tmux("has-session").returncode)
