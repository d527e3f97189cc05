"""Faults of a model folder or a back end. Each message says what is wrong and what to do."""


class EngineError(Exception):
    """Base of every error that this package raises on purpose."""


class ModelError(EngineError):
    """A model folder is missing, damaged or of an unknown format."""


class BackendError(EngineError):
    """A back end cannot be used on this machine."""


class WrongNumbersError(BackendError):
    """A runtime ran a network without a fault, and its answer differs from the CPU's."""
