"""A Hypothesis state machine that does to the ward whatever can happen to it, in any order."""

from contextlib import ExitStack

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from appliance.service.requests import Action
from tests.appliance.service.policy.lines import KINDS, REMIND_AFTER_S
from tests.appliance.service.policy.scans import IDENTITIES, SCANS, STRAY, WHOLE
from tests.appliance.service.policy.ward import open_ward

scans = st.sampled_from(SCANS)
identities = st.sampled_from(["first"] * 3 + list(IDENTITIES))
slices = st.sampled_from([WHOLE] * 4 + [WHOLE[:1], WHOLE[:3], WHOLE[:8], WHOLE[2:], WHOLE[3:], (STRAY,)])
lines = st.sampled_from(list(KINDS))


class Mishaps(RuleBasedStateMachine):
    steps = 0

    def __init__(self):
        super().__init__()
        self._stack, self._begun = ExitStack(), False
        self.ward = self._stack.enter_context(open_ward())

    def teardown(self):
        self._stack.close()

    @invariant()
    def count(self):
        """The ward has checked the rules already. This runs once before the first step, too."""
        Mishaps.steps += self._begun
        self._begun = True

    @rule(scan=scans, identity=identities, slices=slices, overwrite=st.booleans(), prompt=st.booleans())
    def copy(self, scan, identity, slices, overwrite, prompt):
        self.ward.copy(scan, identity, slices, "shared" if overwrite else None)
        self.ward.analyse() if prompt else self.ward.wait(1)

    @rule(
        scan=scans,
        identity=identities,
        slices=slices,
        ending=st.sampled_from(["released", "released", "aborted", "open"]),
        prompt=st.booleans(),
    )
    def store(self, scan, identity, slices, ending, prompt):
        self.ward.store(scan, identity, slices, ending)
        self.ward.analyse() if prompt else self.ward.wait(1)

    @rule(what=st.sampled_from(["archive", "empty_inbox", "release_associations", "cut_power"]))
    def happen(self, what):
        getattr(self.ward, what)()

    @rule(seconds=st.sampled_from([1, 21, REMIND_AFTER_S]), dies=st.sampled_from([False, False, True]))
    def work(self, seconds, dies):
        self.ward.wait(seconds)
        self.ward.work(dies=dies)

    @rule(names=st.sets(lines, min_size=1), arrives=st.booleans())
    def begin_sending(self, names, arrives):
        for name in sorted(names):
            self.ward.begin_sending(name, arrives=arrives)

    @rule(names=st.sets(lines, min_size=1), taken=st.booleans())
    def end_sending(self, names, taken):
        for name in sorted(names):
            self.ward.begin_sending(name)
            self.ward.end_sending(name, taken=taken)

    @rule(action=st.sampled_from([Action.ACKNOWLEDGE, Action.RESEND, Action.RETRY]), scan=scans)
    def ask(self, action, scan):
        self.ward.ask(action, scan)

    @rule(refused=st.none() | scans)
    def settle(self, refused):
        self.ward.settle(refused)


def explore(histories, steps, *, from_seed=0, shrink=True):
    """Raises the first broken rule. Returns how many steps it took."""
    before = Mishaps.steps
    chosen = settings(
        max_examples=histories,
        stateful_step_count=steps,
        phases=[Phase.generate, *[Phase.shrink] * shrink],
        derandomize=False,
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(from_seed)(lambda: Mishaps()), settings=chosen)
    return Mishaps.steps - before
