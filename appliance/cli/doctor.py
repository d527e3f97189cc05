"""`clotwatch doctor`."""

from appliance.cli.exits import ExitCode
from appliance.cli.output import print_json
from appliance.doctor import run_checks
from appliance.results.result import NOTICE
from appliance.results.wording import printable


def doctor(*, as_json: bool, model: str, backend: str) -> ExitCode:
    """Each line is printed as its check ends, since building engines can take minutes."""
    failed = []
    for check in run_checks(model, backend):
        if as_json:
            print_json(check)
        else:
            print(
                printable(f"{'ok' if check.passed else 'FAIL':<6}{check.name:<21}{check.detail}"), flush=True
            )
        if not check.passed:
            failed.append(check.name)
    if not as_json:
        verdict = f"NOT fit for service; see: {', '.join(failed)}." if failed else "Fit for service."
        print(f"\n{printable(verdict)} {NOTICE}")
    return ExitCode.FAILED if failed else ExitCode.OK
