from hypothesis import given
from hypothesis import strategies as st

from appliance.service.retention.clock import DAY_S, RetentionClock

START = 1.8e9


class Machine:
    def __init__(self, file, last_known=None):
        self.file, self.system, self.monotonic = file, START, 0.0
        self.restart(last_known)

    def restart(self, last_known=None):
        self.clock = RetentionClock(self.file, last_known, lambda: self.system, lambda: self.monotonic)

    def run(self, days):
        self.system += days * DAY_S
        self.monotonic += days * DAY_S
        self.clock.tick()

    def age_days(self, moment):
        return round(self.clock.age_s(moment) / DAY_S, 3)


def test_start_400_days_ahead_ages_nothing_and_time_counts_on_whether_or_not_it_is_put_right(tmp_path):
    machine = Machine(tmp_path / "clock.json")
    machine.system += 400 * DAY_S
    machine.restart()
    assert machine.age_days(START) == 0
    made_ahead = machine.system
    machine.run(2)
    machine.system -= 400 * DAY_S
    machine.run(3)
    machine.restart()
    assert [machine.age_days(at) for at in (START - 9 * DAY_S, START, made_ahead)] == [14, 5, 5]


def test_first_start_goes_by_the_last_heartbeat(tmp_path):
    machine = Machine(tmp_path / "clock.json", last_known=START - 400 * DAY_S)
    assert machine.age_days(START - 401 * DAY_S) == 1


JUMPS = st.sampled_from([0, 2, -2, 30, -30, 400, -20_000])


@given(st.lists(st.tuples(st.integers(1, 40), JUMPS, st.booleans()), max_size=8))
def test_nothing_ever_looks_older_than_it_is(tmp_path_factory, steps):
    machine, made = Machine(tmp_path_factory.mktemp("clock") / "clock.json"), []
    for days, jump_days, restart in steps:
        made.append((machine.system, machine.monotonic))
        machine.run(days)
        machine.system += jump_days * DAY_S
        machine.restart() if restart else machine.clock.tick()
        assert all(machine.clock.age_s(at) <= machine.monotonic - truly_at for at, truly_at in made)
