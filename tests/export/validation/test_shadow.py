"""A shadow model beside the service, and what the reviews make of both."""

import json
import shutil
from concurrent.futures import Future
from contextlib import nullcontext
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from msgspec.structs import replace
from typer.testing import CliRunner

from appliance.domain.result import Verdict
from appliance.ledger import reviews
from appliance.ledger.reviews import Judgement
from appliance.service.config import Config, Shadow
from appliance.service.shadow import Shadowing, ShadowJobs
from engines.model import load_model
from export.cli import app
from export.validation.labels import read_labels
from tests.appliance.service.bench import open_bench
from tests.appliance.service.kit import TinyAnalyser, analyse


def suspect_all(series, _):
    return replace(
        analyse(series), verdict=Verdict.SUSPECTED, model="new", model_version=load_model("em").version
    )


@pytest.fixture
def bench(monkeypatch):
    """The shadow's worker is this process, and suspects every scan."""
    asked = []

    def submit(job, *arguments):
        asked.append(arguments[0].series_id)
        outcome = Future()
        outcome.set_result(job(ShadowJobs(TinyAnalyser(suspect_all)), *arguments))
        return outcome

    worker = SimpleNamespace(submit=submit, load_error=None)
    monkeypatch.setattr("appliance.service.shadow.open_worker", lambda *_: nullcontext(worker))
    with open_bench() as bench:
        bench.asked, bench.worker = asked, worker
        yield bench


def shadow(bench, model="em"):
    config = Config(inbox=bench.inbox, state=bench.root, shadow=Shadow(model=model))
    with Shadowing(config, bench.db, lambda _: None) as shadowing:
        for _ in range(8):
            shadowing.step(bench.scheduler, start_work=True)
    return bench.db.execute("SELECT count(*) FROM shadow_results").fetchone()[0]


def run(bench, *arguments):
    return CliRunner().invoke(app, [*map(str, arguments), "--state", str(bench.root)])


def test_it_runs_after_the_live_model_newest_first_and_delivers_nothing(bench):
    bench.judge("CLEAR", 1)
    bench.judge("SCOUT", 2)
    bench.send(bench.outbox("CLOT", 3))
    bench.wait(1, working=False)
    assert shadow(bench) == 0
    bench.wait(4)
    rows, sent = bench.rows, bench.addressed_to("pager")
    assert (shadow(bench), shadow(bench), bench.asked) == (2, 2, [3, 1])
    bench.wait(2)
    assert (bench.rows, bench.addressed_to("pager")) == (rows, sent)


def test_it_finds_a_scan_in_the_archive_and_never_judges_a_part_of_one(bench, caplog):
    files = bench.judge("CLEAR", 1)
    (key,) = bench.scheduler.seen
    archive = bench.root / "scans" / key
    archive.mkdir(parents=True)
    kept_back = shutil.move(files.pop(), bench.root)
    for file in files[:4]:
        shutil.move(file, archive)
    bench.wait(1)
    assert shadow(bench) == 0
    assert "some of its files are gone" in caplog.text
    shutil.move(kept_back, archive)
    assert shadow(bench) == 1


def test_a_model_that_cannot_be_loaded_turns_only_the_shadow_off(bench, caplog):
    bench.judge("CLEAR", 1)
    bench.judge("CLOT", 2)
    assert shadow(bench, "/no/such/model") == 0
    bench.worker.load_error = "It is damaged."
    assert (shadow(bench), bench.asked) == (0, [2])
    assert caplog.text.count("The shadow model is off") == 2


def test_reviews_become_labels_and_judge_both_models(bench):
    for seed, accession in enumerate(["CLOT", "MISS-1", "MISS-2", "=CLEAR", "UNSEEN"], 1):
        bench.judge(accession, seed)
    assert (run(bench, "reviews").exit_code, run(bench, "compare").exit_code) == (2, 2)
    results = [row[0] for row in bench.db.execute("SELECT result_id FROM studies ORDER BY result_id")]
    (finding,) = bench.db.execute("SELECT id FROM findings").fetchone()
    said = [(finding, "right"), (None, "missed"), (None, "wrong"), (None, "right")]
    for result, (finding_id, judgement) in zip(results, said, strict=False):
        reviews.record(bench.db, result, finding_id, Judgement(judgement), "ann", datetime.now(UTC))
    run(bench, "reviews", "--out", bench.root / "labels.csv")
    (table,) = read_labels(bench.root / "labels.csv")
    labels = dict(zip(table.identifiers[0].cells, table.answers.cells, strict=True))
    assert labels == {"CLOT": "yes", "MISS-1": "yes", "MISS-2": "yes", "=CLEAR": "no"}

    shadow(bench)
    compared = json.loads(run(bench, "compare", "--json").stdout)
    assert compared["verdicts"]["not_detected"]["suspected"] == 4
    assert [compared[model]["true_positive"] for model in ("live", "shadow")] == [1, 3]
    assert (compared["only_live_right"], compared["only_shadow_right"]) == (1, 2)
    assert "5 UNSEEN not_detected suspected none yet" in " ".join(run(bench, "compare").stdout.split())
