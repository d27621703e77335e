"""Reading a pickled dict of NumPy arrays without running anything that the file names.

Each NumPy name in the file maps to a stand-in here that only copies bytes into an array of numbers.
"""

import io
import pickle
import pickletools
from typing import Any

import numpy as np

from remove_diffusers.errors import InputError

MAX_OPERATIONS = 10_000  # an array takes about 30


class _Dtype:
    def __init__(self, code: str, *_: Any) -> None:
        self.dtype = np.dtype(code)

    def __setstate__(self, state: tuple) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array:
    def __init__(self, *_: Any) -> None:
        self.values = np.empty(0)

    def __setstate__(self, state: tuple) -> None:
        shape, dtype, fortran, data = state[-4:]
        self.values = _from_buffer(data, dtype, shape, "F" if fortran else "C")


def _from_buffer(data: Any, dtype: _Dtype, shape: tuple = (), order: Any = "C") -> np.ndarray:
    if dtype.dtype.kind not in "biuf":
        return np.array(None)  # Readers refuse this by name, if they need it.
    data = data.encode("latin1") if isinstance(data, str) else data
    return np.frombuffer(data, dtype.dtype).reshape(shape, order=order)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        stand_ins = {
            "numpy.dtype": _Dtype,
            "numpy.ndarray": _Array,
            "numpy._reconstruct": _Array,
            "numpy._frombuffer": lambda *arguments: _from_buffer(*arguments),
            "numpy.scalar": lambda dtype, data: _from_buffer(data, dtype),
            "_codecs.encode": lambda text, _: text,  # how protocol 2 stores bytes
        }
        if (key := f"{module.partition('.')[0]}.{name}") not in stand_ins:
            raise InputError(f"it holds pickled code ({module}.{name}), which is never run")
        return stand_ins[key]


def read_pickled_arrays(content: bytes) -> dict[str, Any]:
    try:
        for count, (operation, argument, _) in enumerate(pickletools.genops(content)):
            # A damaged memo index would make the unpickler allocate gigabytes.
            index = argument if operation.name.endswith("PUT") else 0
            if count > MAX_OPERATIONS or not 0 <= (index or 0) <= MAX_OPERATIONS:
                raise InputError("it is a pickle of something other than a few arrays")
        data = _Unpickler(io.BytesIO(content), encoding="latin1").load()
    except InputError:
        raise
    except Exception:  # On damage, unpickling raises errors of every kind.
        raise InputError("it is damaged, or is not a plain pickle of arrays") from None
    if not isinstance(data, dict):
        raise InputError("it is a pickle, but not of a dict of arrays")
    return {str(k): v.values if isinstance(v, _Array) else v for k, v in data.items()}
