"""A strict stand-in for CuPy's arrays and functions, which computes with NumPy and SciPy.

It offers only the names and keywords that CuPy has. It is stricter than CuPy in one way: CuPy lets some NumPy
functions through to its own, and takes a NumPy array as an index, but here every mixing is a TypeError.
"""

from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np

_LINES = Path(__file__).with_name("cupy_api.txt").read_text().splitlines()[1:]
#: The keywords that each of CuPy's names takes.
API = {name: set(keywords) for name, *keywords in map(str.split, _LINES)}
_BINARY = "add sub mul truediv floordiv mod pow and or xor lshift rshift matmul".split()  # noqa: SIM905
_OPERATORS = [
    *(f"__{form}{name}__" for name in _BINARY for form in ("", "r", "i")),
    *(f"__{name}__" for name in ("lt", "le", "eq", "ne", "gt", "ge", "neg", "pos", "abs", "invert")),
]
_GIVE_HOST_VALUES = ("item", "tolist", "tobytes")


def _refuse(*_, **__):
    raise TypeError("A device array was given to NumPy; use array_module, or to_host first.")


class DeviceArray:
    __array__ = __array_function__ = _refuse
    __array_ufunc__ = __hash__ = None

    def __init__(self, memory):
        self._memory = np.asarray(memory)
        self.data = SimpleNamespace(ptr=self._memory.ctypes.data)
        self.__cuda_array_interface__ = {}

    def __getattr__(self, name):
        if name.startswith("_") or f"ndarray.{name}" not in API:
            raise AttributeError(f"CuPy's arrays have no {name}.")
        member = getattr(self._memory, name)
        if name in _GIVE_HOST_VALUES:
            return member
        return partial(call, f"ndarray.{name}", member) if callable(member) else _to_device(member)

    def get(self):
        return self._memory.copy()

    def set(self, arr, stream=None):
        assert (type(arr), arr.dtype, arr.shape) == (np.ndarray, self.dtype, self.shape)
        assert self.flags.c_contiguous
        self._memory[...] = arr

    def __getitem__(self, index):
        return DeviceArray(self._memory[_to_memory(index)])

    def __setitem__(self, index, value):
        self._memory[_to_memory(index)] = _operand(value)

    def __iter__(self):
        return map(DeviceArray, self._memory)

    def __len__(self):
        return len(self._memory)

    def __bool__(self):
        return bool(self._memory)

    def __int__(self):
        return int(self._memory)

    def __float__(self):
        return float(self._memory)


def _operator(name):
    return lambda self, *others: _to_device(getattr(self._memory, name)(*map(_operand, others)))


for _name in _OPERATORS:
    if f"ndarray.{_name}" in API:
        setattr(DeviceArray, _name, _operator(_name))


def _to_memory(value):
    if isinstance(value, np.ndarray):
        raise TypeError("A NumPy array was given to CuPy; move it to the device with asarray.")
    if isinstance(value, tuple | list):
        return type(value)(map(_to_memory, value))
    return value._memory if isinstance(value, DeviceArray) else value


def _operand(value):
    if isinstance(value, tuple | list):
        raise TypeError("CuPy does not compute with a list; make it an array with asarray.")
    return _to_memory(value)


def _to_device(value):
    """As in CuPy, a reduction gives an array of no dimensions, and not a number."""
    if isinstance(value, tuple | list):
        return (list if isinstance(value, list) else tuple)(map(_to_device, value))
    return DeviceArray(value) if isinstance(value, np.ndarray | np.generic) else value


def call(name, function, /, *arguments, **keywords):
    if unknown := set(keywords) - API[name]:
        raise TypeError(f"CuPy's {name} does not take {', '.join(unknown)}.")
    unwrap = _operand if isinstance(function, np.ufunc) else _to_memory
    return _to_device(function(*map(unwrap, arguments), **{k: unwrap(v) for k, v in keywords.items()}))


def member_of(owner, host_module, name):
    """What CuPy has under this name, made from NumPy's or SciPy's."""
    if name.startswith("_") or f"{owner}.{name}" not in API:
        raise AttributeError(f"CuPy's {owner} has no {name}.")
    member = getattr(host_module, name)
    return (
        partial(call, f"{owner}.{name}", member)
        if callable(member) and not isinstance(member, type)
        else member
    )


def asarray(values, dtype=None):
    if isinstance(values, DeviceArray):
        return DeviceArray(np.asarray(values._memory, dtype))
    return DeviceArray(np.array(values, dtype))


def asnumpy(values):
    return values.get() if isinstance(values, DeviceArray) else np.asarray(values)


def empty(shape, dtype=float):
    """A GPU's fresh memory is not zeroed. These bytes read as NaN, or as -1."""
    memory = np.empty(_to_memory(shape), dtype)
    memory.reshape(-1).view(np.uint8).fill(1 if memory.dtype == bool else 0xFF)
    return DeviceArray(memory)
