"""Labels as JSON text that gives back the same type. Reading it imports and runs nothing."""

import json
import math
import sys
from collections.abc import Callable, Hashable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from pathlib import Path
from typing import Any
from uuid import UUID

import numpy as np

# For each tag: the type, how to make JSON values of it, and how to get it back from them.
_Form = tuple[type, Callable[[Any], Any], Callable[[Any], Hashable]]
_FORMS: dict[str, _Form] = {
    "float": (float, repr, float),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "tuple": (tuple, lambda v: [*map(_encode, v)], lambda v: tuple(map(_decode, v))),
    "frozenset": (frozenset, lambda v: [*map(_encode, v)], lambda v: frozenset(map(_decode, v))),
    "complex": (complex, repr, complex),
    "decimal": (Decimal, str, Decimal),
    "fraction": (Fraction, Fraction.as_integer_ratio, lambda v: Fraction(*v)),
    "uuid": (UUID, str, UUID),
    "path": (type(Path()), str, Path),
    "date": (date, date.isoformat, date.fromisoformat),
    "time": (time, time.isoformat, time.fromisoformat),
    "datetime": (datetime, datetime.isoformat, datetime.fromisoformat),
    "timedelta": (
        timedelta,
        lambda v: [v.days, v.seconds, v.microseconds],
        lambda v: timedelta(*v),
    ),
    "datetime64": (np.datetime64, str, np.datetime64),
}
_TAGS = {form[0]: tag for tag, form in _FORMS.items()}


def label_to_json(label: Hashable) -> str | None:
    """The label as JSON, or None if reading that would not give it back."""
    try:
        text = json.dumps(_encode(label))
        back = label_from_json(text)
    except (LookupError, ValueError):
        return None
    return text if type(back) is type(label) and back == label else None


def label_from_json(text: str) -> Hashable:
    """The label that `label_to_json` wrote. Raises `LookupError` if its class is not defined."""
    return _decode(json.loads(text))


def _encode(value: Any) -> Any:
    if isinstance(value, np.generic) and value.dtype.kind in "biufUS":
        value = value.item()
    kind = type(value)
    if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
        return value
    if isinstance(value, Enum):
        return {"enum": [kind.__module__, kind.__qualname__, value.name]}
    if isinstance(value, tuple) and hasattr(kind, "_fields"):
        return {"namedtuple": [kind.__module__, kind.__qualname__, *map(_encode, value)]}
    tag = _TAGS[kind]
    return {tag: _FORMS[tag][1](value)}


def _decode(value: Any) -> Hashable:
    if not isinstance(value, dict):
        return value
    ((tag, body),) = value.items()
    if tag == "enum":
        return _loaded(body[0], body[1], Enum)[body[2]]
    if tag == "namedtuple":
        return tuple.__new__(_loaded(body[0], body[1], tuple), map(_decode, body[2:]))
    return _FORMS[tag][2](body)


def _loaded(module: str, name: str, base: type) -> Any:
    """The class of this name, from a module that is already imported."""
    found: Any = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise LookupError(f"{module}.{name}")
    return found
