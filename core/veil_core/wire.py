"""Checked messages with arrays in them, and their bytes. Nothing here can run code."""

from functools import partial
from typing import Annotated, Any, TypeVar

import msgpack
import numpy as np
from pydantic import (
    BaseModel,
    ConfigDict,
    PlainSerializer,
    PlainValidator,
    SerializationInfo,
    ValidationError,
)

from veil_core.arrays import Floats, Ints
from veil_core.errors import ProtocolError

# Far beyond any honest figure, and small enough that squares stay finite in single precision.
LARGEST_NUMBER = 1e17


def _to_array(value: Any, dtype: str, dimensions: int) -> Any:
    try:
        if isinstance(value, dict):
            value = np.frombuffer(value["data"], dtype).reshape(value["shape"])
        array = np.asarray(value, dtype, order="C")
    except (KeyError, TypeError, OverflowError):
        raise ValueError("not an array of numbers") from None
    if array.ndim != dimensions:
        raise ValueError(f"expected an array with {dimensions} dimensions")
    if array.dtype.kind == "f" and not np.abs(array).max(initial=0) <= LARGEST_NUMBER:
        raise ValueError("holds a number that is not finite, or absurdly large")
    return array


def _from_array(array: Any, info: SerializationInfo) -> Any:
    return (
        array.tolist() if info.mode_is_json() else {"shape": array.shape, "data": array.tobytes()}
    )


def _checked(dtype: str, dimensions: int) -> PlainValidator:
    return PlainValidator(partial(_to_array, dtype=dtype, dimensions=dimensions))


_SERIALISED = PlainSerializer(_from_array)
Vector = Annotated[Floats, _checked("<f8", 1), _SERIALISED]
Matrix = Annotated[Floats, _checked("<f8", 2), _SERIALISED]
SingleMatrix = Annotated[Floats, _checked("<f4", 2), _SERIALISED]
IntVector = Annotated[Ints, _checked("<i8", 1), _SERIALISED]
IntMatrix = Annotated[Ints, _checked("<i8", 2), _SERIALISED]


class Message(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def to_bytes(self) -> bytes:
        return bytes(msgpack.packb(self.model_dump(), default=str))  # `default` writes dates


M = TypeVar("M", bound=Message)


def parse(kind: type[M], body: bytes) -> M:
    try:
        return kind.model_validate(msgpack.unpackb(body))
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(str(part) for part in problem["loc"])
        raise ProtocolError(f"malformed {kind.__name__}: {place}: {problem['msg']}"[:300]) from None
    except (ValueError, msgpack.UnpackException):
        raise ProtocolError(f"malformed {kind.__name__}: not readable") from None
