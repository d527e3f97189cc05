from getpass import getuser

from appliance.cli.audit import audit
from appliance.service.requests import Action, ask, reveal
from tests.appliance.cli.commands import INSTALLED, lines, run


def test_audit_lists_each_action_once_whether_or_not_the_daemon_has_seen_it(bench, capsys):
    bench.judge("CLOT", PatientName="DOE^JANE", PatientID="ID-77")
    finding = bench.entries[0].result.findings[0].id
    for action in (Action.OPEN, Action.ACKNOWLEDGE, Action.RESEND):
        ask(bench.root, action, 1)
    ask(bench.root, Action.REVIEW, 1, "wrong", finding)
    reveal(bench.root, [1, *range(3, 30)])

    waiting = lines(run(INSTALLED, "audit", "--state", bench.root, "--json", check=True))
    assert [line["action"] for line in waiting] == [
        "open",
        "acknowledge",
        "resend",
        "review",
        *["reveal"] * 2,
    ]
    assert {line["user"] for line in waiting} == {getuser()}
    audit(bench.root, as_json=False)
    before = capsys.readouterr().out
    bench.wait(0.25)
    audit(bench.root, as_json=False)
    assert capsys.readouterr().out == before
    assert (f"series 1; finding {finding}: wrong" in before, "series 1, 3-21" in before) == (True, True)
    assert [word for word in ("DOE", "ID-77", "CLOT", "1.2.826") if word in before + str(waiting)] == []
