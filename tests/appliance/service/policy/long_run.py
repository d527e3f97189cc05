"""Runs the state machine for long, or shows that it catches each rule being broken.

python -m tests.appliance.service.policy.long_run [--steps 100000] [--seed 0] [--no-shrink] [--sabotage]
"""

import argparse
import logging
import sys
from itertools import count

from tests.appliance.service.policy.machine import Mishaps, explore
from tests.appliance.service.policy.rules import BrokenRuleError
from tests.appliance.service.policy.sabotage import SABOTAGE, breaking

#: What one seed is given.
HISTORIES, STEPS = 8, 40


def run(most_steps, first_seed, *, shrink):
    """Yields the seed that has just held, and the steps so far."""
    Mishaps.steps = 0
    for seed in count(first_seed):
        explore(HISTORIES, STEPS, from_seed=seed, shrink=shrink)
        yield seed, Mishaps.steps
        if Mishaps.steps >= most_steps:
            return


def is_caught(rule, most_steps, first_seed):
    try:
        with breaking(rule):
            list(run(most_steps, first_seed, shrink=False))
    except BrokenRuleError as error:
        print(f"{error} ({SABOTAGE[rule][0]}; caught within {Mishaps.steps:,} steps)", flush=True)
        return True
    print(f"Rule {rule} was broken unnoticed: {SABOTAGE[rule][0]}", flush=True)
    return False


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--shrink", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--sabotage", action="store_true")
    options = parser.parse_args()
    logging.disable()
    if options.sabotage:
        caught = [is_caught(rule, options.steps, options.seed) for rule in SABOTAGE]
        sys.exit(not all(caught))
    for seed, steps in run(options.steps, options.seed, shrink=options.shrink):
        print(f"Seed {seed}: the rules held, {steps:,} steps so far.", flush=True)


if __name__ == "__main__":
    main()
