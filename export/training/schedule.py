"""How long and in what portions each network is trained."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Schedule:
    steps: int
    batch: int
    #: Of a patch, in voxels.
    side: int
    steps_per_scene: int
    learning_rate: float = 3e-3


#: By the kind of device, then by network. The GPU's made the shipped model; the CPU's are far shorter.
SCHEDULES = {
    "cuda": {
        "anatomy": Schedule(steps=1500, batch=4, side=80, steps_per_scene=4),
        "detector": Schedule(steps=8500, batch=16, side=64, steps_per_scene=3),
    },
    "cpu": {
        "anatomy": Schedule(steps=2000, batch=2, side=64, steps_per_scene=20),
        "detector": Schedule(steps=10000, batch=4, side=48, steps_per_scene=20),
    },
}
