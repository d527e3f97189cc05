"""All that decides a run's result. A run is resumed only under the plan that began it."""

from collections.abc import Iterable
from pathlib import Path

import msgspec

from appliance.errors import InputError
from engines.model import load_model
from export.designs import FORMAT_1_DESIGNS, Design, designs_of
from export.training.schedule import Schedule

PLAN_NAME = "plan.json"


class Plan(msgspec.Struct, frozen=True, kw_only=True):
    method: str
    width: int
    cases: tuple[str, ...]
    #: The cases that each of the run's folds leaves out.
    folds: tuple[tuple[str, ...], ...] = ()
    #: In a fold, those that it is validated on.
    left_out: tuple[str, ...] = ()
    #: Those of the model that is fine-tuned, which are no more unseen than the run's own.
    inherited_cases: tuple[str, ...] = ()
    credit: tuple[str, ...] = ()
    start_from: str | None
    seed: int
    #: A multiple of the usual number of steps; or else the time that the detector gets.
    length: float = 1.0
    minutes: float | None = None
    #: By task, for training on synthetic clots. They are those of the device that began the run.
    schedules: dict[str, Schedule] = {}
    #: For the paper's own recipe.
    epochs: int | None = None

    @property
    def designs(self) -> tuple[Design, ...]:
        return FORMAT_1_DESIGNS if self.is_of_format_1 else designs_of(self.method, self.width)

    @property
    def is_of_format_1(self) -> bool:
        """Whether it is a run of the default method that release 0.1.0 made."""
        return self.schedules.keys() == {design.name for design in FORMAT_1_DESIGNS}

    @property
    def seen_cases(self) -> tuple[str, ...]:
        return tuple(sorted({*self.cases, *self.inherited_cases}))

    def crediting(self, credit: Iterable[str]) -> Plan:
        """With these credits, and with the cases and credits of what it starts from."""
        cases: tuple[str, ...] = ()
        if is_run(self.start_from):
            earlier = read_plan(Path(str(self.start_from)))
            cases, credit = earlier.seen_cases, (*credit, *earlier.credit)
        elif self.start_from:
            manifest = load_model(self.start_from).manifest
            cases, credit = manifest.training_cases, (*credit, *manifest.credit)
        return msgspec.structs.replace(self, inherited_cases=cases, credit=tuple(sorted(set(credit) - {""})))


def is_run(folder: str | None) -> bool:
    return folder is not None and (Path(folder) / PLAN_NAME).exists()


def read_plan(folder: Path) -> Plan:
    try:
        return msgspec.json.decode((folder / PLAN_NAME).read_bytes(), type=Plan)
    except (OSError, msgspec.DecodeError) as error:
        raise InputError(
            f"{folder} holds no training run; give the --out folder of `clotwatch-model train`"
        ) from error


def write_plan(plan: Plan, folder: Path) -> None:
    if (folder / PLAN_NAME).exists() and read_plan(folder) != plan:
        raise InputError(
            f"{folder} holds a run with other scans or settings; repeat those, or give another --out"
        )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / PLAN_NAME).write_bytes(msgspec.json.format(msgspec.json.encode(plan)) + b"\n")
