"""Params that convert and check their values, so that a wrong one fails where it is given."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterable, Mapping, Set
from numbers import Integral, Real
from typing import TypeVar

import numpy
from pyspark.ml.linalg import Vector
from pyspark.ml.param import Param, Params

T = TypeVar("T")

INT_MAX = 2**31 - 1
LONG_MAX = 2**63 - 1


def param(name: str, doc: str, convert: Callable[[object], T]) -> Param[T]:
    """`convert` raises a TypeError or a ValueError that says what the value must be."""

    def converter(value: object) -> T:
        try:
            return convert(value)
        except (TypeError, ValueError) as error:
            raise type(error)(f"{name} takes {error}, not {value!r:.200}") from None

    return Param(Params._dummy(), name, doc, converter)


def text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError("text")
    return str(value)


def name(value: object) -> str:
    if not text(value):
        raise ValueError("text that is not empty")
    return str(value)


def location(value: object) -> str:
    return name(os.fspath(value) if isinstance(value, os.PathLike) else value)


def flag(value: object) -> bool:
    if not isinstance(value, (bool, numpy.bool_)):
        raise TypeError("True or False")
    return bool(value)


def number(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError("numbers")
    return float(value)


def fraction(value: object) -> float:
    if not 0 <= number(value) <= 1:
        raise ValueError("numbers from 0 to 1")
    return number(value)


def whole(least: int, most: int = INT_MAX) -> Callable[[object], int]:
    def convert(value: object) -> int:
        if not number(value).is_integer():
            raise TypeError("whole numbers")
        exact = int(value if isinstance(value, Integral) else number(value))
        if not least <= exact <= most:
            raise ValueError(f"whole numbers from {least} to {most}")
        return exact

    return convert


def texts(value: object) -> list[str]:
    return [text(item) for item in _items(value)]


def colour(value: object) -> list[float]:
    levels = [number(item) for item in _items(value)]
    if len(levels) != 3:
        raise ValueError("three numbers, for red, green and blue")
    return levels


def sample_shape(value: object) -> list[int]:
    shape = [whole(1)(item) for item in _items(value)]
    if math.prod(shape) > INT_MAX - 8:
        raise ValueError("a shape whose values fit in a Java array")
    return shape


def photo_shape(value: object) -> list[int]:
    shape = [whole(1)(item) for item in _items(value)]
    if len(shape) != 3 or not {shape[0], shape[2]} & {1, 3}:
        raise ValueError("(channels, height, width) or (height, width, channels), with 1 or 3 channels")
    return shape


def _items(value: object) -> list[object]:
    if isinstance(value, Vector):
        return list(value.toArray())
    is_scalar_array = isinstance(value, numpy.ndarray) and value.ndim == 0
    if is_scalar_array or isinstance(value, (str, bytes, Mapping, Set)) or not isinstance(value, Iterable):
        raise TypeError("a list, tuple or array")
    return list(value)
