"""One way to break each rule in the real code, to show that the checks can fail."""

from contextlib import contextmanager
from operator import attrgetter
from unittest.mock import patch

from appliance.domain import corrections, dispatch, policy
from appliance.ledger import deliveries
from appliance.ledger.ledger import Ledger
from tests.appliance.service.policy import rules

_FINISHED_AT = attrgetter("finished_at")
_most_urgent = deliveries._most_urgent


def _strictly_in_order(ledger, to):
    query = "SELECT min(id) FROM deliveries WHERE state = 'pending' AND destination = ?"
    (oldest,) = ledger.db.execute(query, (to.name,)).fetchone()
    return oldest if _most_urgent(ledger, to) == oldest else None


#: By rule: what goes wrong, where, and the code that takes its place.
SABOTAGE = {
    1: ("a series that fails is forgotten", Ledger, "fail", lambda self, series, *_: self.forget(series)),
    2: ("the latest result decides", policy, "best_result", lambda found: max(found, key=_FINISHED_AT)),
    3: ("any later result withdraws an alert", policy, "_refutes", lambda *_: True),
    4: ("a shared UID is a correction", corrections, "_came_again", lambda *_: True),
    5: ("what is pending always goes out", dispatch._Channel, "drop_unwanted", lambda _: None),
    6: ("a withdrawal names the study's last result", dispatch._Channel, "_message", lambda _, n: n.result),
    7: ("deliveries go strictly in order", deliveries, "_most_urgent", _strictly_in_order),
    8: ("how a transfer ended is ignored", policy, "allow_for", lambda _, result: result),
}


@contextmanager
def breaking(rule):
    """Only that rule is checked meanwhile, so that no other can catch the fault in its place."""
    with patch.object(*SABOTAGE[rule][1:]), patch.object(rules, "CHECKED", {rule}):
        yield
