from tests.appliance.service.policy.machine import explore


def test_rules_hold_whatever_happens_in_whatever_order():
    assert explore(histories=15, steps=30) > 200
