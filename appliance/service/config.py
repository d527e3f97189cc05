"""The daemon's settings: a TOML file, overridden by command-line flags."""

import os
from pathlib import Path
from typing import Annotated

import msgspec

from appliance.delivery.destination import Destination
from appliance.delivery.dicomweb import DicomWeb
from appliance.delivery.hl7 import Hl7
from appliance.delivery.pacs import Pacs
from appliance.delivery.webhook import Webhook
from appliance.errors import SettingError
from appliance.intake.listener import Listener
from appliance.intake.timing import Timing
from appliance.service.mistakes import decode_path, first_mistake, suggest
from appliance.service.monitoring.metrics import Metrics
from appliance.service.retention.pruning import Retention
from appliance.settings import Section
from appliance.state import DEFAULT_STATE
from engines.backend import BACKENDS
from engines.model import SHIPPED_MODELS

Threshold = Annotated[float, msgspec.Meta(gt=0, le=1, description="a number above 0 and up to 1")]


class Shadow(Section, frozen=True, kw_only=True):
    """A second model, whose results are recorded and never delivered."""

    model: str
    threshold: Threshold | None = None
    #: On the CPU it cannot take the GPU's time or memory from the model in service.
    backend: str = "cpu"


class Config(Section, frozen=True, kw_only=True):
    inbox: Path
    state: Path = DEFAULT_STATE
    model: str = "default"
    #: The least score that is reported, if not the model's own.
    threshold: Threshold | None = None
    backend: str = "auto"
    nifti: bool = False
    timing: Timing = Timing()
    retention: Retention = Retention()
    # Nothing below is there unless it is asked for.
    shadow: Shadow | None = None
    receiver: Listener | None = None
    metrics: Metrics | None = None
    pacs: tuple[Pacs, ...] = ()
    dicomweb: tuple[DicomWeb, ...] = ()
    hl7: tuple[Hl7, ...] = ()
    webhook: tuple[Webhook, ...] = ()

    def __post_init__(self) -> None:
        if len({destination.name for destination in self.destinations}) < len(self.destinations):
            raise ValueError("each destination needs a `name` of its own")

    @property
    def destinations(self) -> tuple[Destination, ...]:
        return (*self.webhook, *self.hl7, *self.pacs, *self.dicomweb)

    def check(self) -> None:
        """Raises a SettingError for what only the machine can show to be wrong. Opens no connection."""
        _check_names(self.model, self.backend)
        if self.shadow:
            _check_names(self.shadow.model, self.shadow.backend)
        inbox, state = (Path(os.path.realpath(folder)) for folder in (self.inbox, self.state))
        if state.is_relative_to(inbox):
            raise SettingError("The state folder lies in the inbox; keep the two apart.")
        if self.receiver and self.receiver.tls:
            self.receiver.tls.context(server=True)
        for destination in self.destinations:
            destination.check()


def _check_names(model: str, backend: str) -> None:
    if backend not in BACKENDS:
        raise SettingError(f"There is no `backend` named {backend}; {suggest(backend, BACKENDS)}")
    shipped = sorted(folder.name for folder in SHIPPED_MODELS.iterdir())
    if "/" not in model and not Path(model).is_dir() and model not in shipped:
        raise SettingError(f"There is no `model` named {model}; {suggest(model, shipped)}")


def load_config(file: Path | None, **flags: str | Path | None) -> Config:
    """The settings in `file`, if any, under those flags that were given."""
    given = {name: str(value) for name, value in flags.items() if value is not None}
    settings = (_read(file) if file else {}) | given
    if not file and "inbox" not in settings:
        raise SettingError(
            "There is no folder to watch; give --inbox, or --config with a file that names it."
        )
    try:
        return msgspec.convert(settings, Config, dec_hook=decode_path)
    except msgspec.ValidationError as error:
        raise SettingError(f"{file or 'Options'}: {first_mistake(settings, Config)}") from error


def _read(file: Path) -> dict[str, object]:
    try:
        return msgspec.toml.decode(file.read_text(encoding="utf-8-sig"), type=dict[str, object])
    except OSError as error:
        raise SettingError(f"{file} cannot be read ({error.strerror}); check the path.") from error
    except (UnicodeDecodeError, msgspec.DecodeError) as error:
        raise SettingError(f"{file} is not TOML in UTF-8 ({error}); correct it and start again.") from error
