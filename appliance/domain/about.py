"""What is doing the analysing."""

from dataclasses import dataclass


@dataclass(frozen=True)
class About:
    model: str
    backend: str
    #: Faults of the machine, such as a GPU that cannot be used.
    warnings: tuple[str, ...] = ()
