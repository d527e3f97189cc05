"""The cache of compiled TensorRT engines, which TensorRT calls plans."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from engines.errors import BackendError
from engines.model import Model
from engines.runner import input_shape
from engines.tensorrt_library import TensorRt

_DIGEST_BYTES = hashlib.sha256().digest_size


@dataclass(frozen=True)
class Plan:
    path: Path
    data: bytes
    cached: bool


def default_cache_dir() -> Path:
    """systemd's CacheDirectory for a service, and the user's cache otherwise."""
    if service := os.environ.get("CACHE_DIRECTORY"):
        return Path(service.split(":")[0]) / "engines"
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "clotwatch" / "engines"


@dataclass(frozen=True)
class PlanCache:
    library: TensorRt
    #: The card that plans are built for; None for TensorRT-RTX's portable plans.
    gpu: str | None
    folder: Path | None = None

    def fetch(self, model: Model, network: str) -> Plan:
        """The plan cached for this card, else a portable one, else a new one. A damaged file is ignored."""
        for gpu in (self.gpu, None):
            path = self._path(model, network, gpu)
            if data := _read(path):
                return Plan(path, data, cached=True)
        return self.rebuild(model, network)

    def rebuild(self, model: Model, network: str) -> Plan:
        shape = (1, *input_shape(model.spec(network)))
        data = self.library.build(model.read_onnx(network), shape, portable=self.gpu is None)
        path = self._path(model, network, self.gpu)
        _write(path, data)
        return Plan(path, data, cached=False)

    def read_kernels(self, model: Model, network: str) -> bytes | None:
        """What TensorRT-RTX compiled for this card when it last loaded the plan: its runtime cache."""
        return _read(self._path(model, network, self.gpu).with_suffix(".kernels"))

    def write_kernels(self, model: Model, network: str, kernels: bytes) -> None:
        """A cache that cannot be written only costs time, so the engine is used all the same."""
        with suppress(BackendError):
            _write(self._path(model, network, self.gpu).with_suffix(".kernels"), kernels)

    def _path(self, model: Model, network: str, gpu: str | None) -> Path:
        spec = model.spec(network)
        key = (self.library.name, self.library.api.__version__, gpu, spec.sha256, input_shape(spec))
        digest = hashlib.sha256(repr(key).encode()).hexdigest()[:16]
        return (self.folder or default_cache_dir()) / f"{Path(spec.file).stem}-{digest}.plan"


def _read(path: Path) -> bytes | None:
    """A file is its plan's SHA-256, then the plan: TensorRT trusts a plan, and would run damaged weights."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    digest, data = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
    return data if hashlib.sha256(data).digest() == digest else None


def _write(path: Path, data: bytes) -> None:
    """Atomic for other readers. There is no fsync, since the checksum catches what a power cut leaves."""
    draft = path.with_suffix(f".{uuid4().hex}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(hashlib.sha256(data).digest() + data)
        draft.replace(path)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        raise BackendError(
            f"The engine cannot be saved in {path.parent} ({error.strerror}); make that folder writable."
        ) from error
