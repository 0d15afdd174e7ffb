"""Turn a model into JSON and flat arrays, and back, by the declarations of `hedgerow.core.state`.

None, booleans, integers, finite floats and text are themselves. Anything else is a list whose first
item is a tag; docs/model-file.md lists them. Unpacking builds only classes that a declaration names,
public estimators of this package, and scikit-learn's two plain trees.
"""

import dataclasses
import datetime as dt
import functools
import math
import types
import typing
import uuid
from collections.abc import Callable
from decimal import Decimal
from typing import Any, Literal

import numpy as np
from scipy import sparse

import hedgerow
from hedgerow.core.errors import InputError
from hedgerow.core.schema import Schema, adopt_schema
from hedgerow.core.state import require, require_array
from hedgerow.core.types import Array

_TREES = ("DecisionTreeClassifier", "DecisionTreeRegressor")
_hints = functools.cache(typing.get_type_hints)
_SEQUENCES = {"list": list, "tuple": tuple}
# Labels that are saved as text: the type, how to spell one, and how to read it. A datetime is a date too.
_SPELLED: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "float": (float, repr, float),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "datetime": (dt.datetime, dt.datetime.isoformat, dt.datetime.fromisoformat),
    "date": (dt.date, dt.date.isoformat, dt.date.fromisoformat),
    "decimal": (Decimal, str, Decimal),
    "uuid": (uuid.UUID, str, uuid.UUID),
}


def pack(value: Any, tensors: dict[str, Array], fitted: bool = True) -> Any:
    """Return the JSON form of `value`, and add its arrays to `tensors`. Parameters are not `fitted`."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        return ["scalar", _pack_array(np.asarray(value), tensors)]
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, int | str) or (isinstance(value, float) and math.isfinite(value)):
        return value
    for tag, (kind, spell, _) in _SPELLED.items():
        if isinstance(value, kind):
            return [tag, spell(value)]
    if isinstance(value, np.ndarray):
        return _pack_array(value, tensors)
    if sparse.issparse(value):
        rows = sparse.csr_array(value)
        return ["csr", *(pack(part, tensors) for part in (rows.shape, rows.data, rows.indices, rows.indptr))]
    if isinstance(value, np.random.RandomState):
        return ["random", pack(value.get_state(), tensors)]
    if _is_record(type(value)) and not hasattr(value, "fit"):
        fields = {name: pack(getattr(value, name), tensors, fitted) for name in _fields(type(value))}
        return ["record", type(value).__name__, fields]
    if isinstance(value, list | tuple):
        return ["list" if isinstance(value, list) else "tuple", _pack_items(value, tensors, fitted)]
    if isinstance(value, dict):
        return ["dict", _pack_items(value, tensors, fitted), _pack_items(value.values(), tensors, fitted)]
    return _pack_estimator(value, tensors, fitted)


def _pack_items(items: Any, tensors: dict[str, Array], fitted: bool = True) -> list[Any]:
    return [item if type(item) is str else pack(item, tensors, fitted) for item in items]


def _pack_array(array: Array, tensors: dict[str, Array]) -> list[Any]:
    kind = array.dtype.kind
    if kind in "OUST":
        return ["labels", kind, list(array.shape), _pack_items(array.ravel().tolist(), tensors)]
    if kind not in "biufMm" or array.itemsize > 8:
        raise InputError(f"A model file cannot hold an array of {array.dtype}.")
    order: Literal["C", "F"] = "F" if np.isfortran(array) else "C"
    flat = np.ascontiguousarray(array.ravel(order), array.dtype.newbyteorder("="))
    name = str(len(tensors))
    tensors[name] = flat.view(np.int64) if kind in "Mm" else flat
    return ["array", name, flat.dtype.name, list(array.shape), order]


def _pack_estimator(model: Any, tensors: dict[str, Array], fitted: bool) -> list[Any]:
    model = model.to_local() if hasattr(model, "ordinary") else model  # One that was fitted on a cluster.
    name = type(model).__name__
    if _estimator_class(name) is not type(model) or (fitted and name in _TREES):
        raise InputError(
            f"A model file cannot hold a {name}: it stores data, and no code other than Hedgerow's "
            "may run when it is opened. Save this model with pickle instead."
        )
    parameters = {key: pack(value, tensors, False) for key, value in model.get_params(deep=False).items()}
    if not fitted:
        return ["estimator", name, parameters, None]
    if not all(hasattr(model, key) for key in model.saved_state):
        from sklearn.exceptions import NotFittedError

        raise NotFittedError(f"This {name} is not fitted yet. Call `fit` before `save`.")
    return [
        "estimator",
        name,
        parameters,
        {key: pack(getattr(model, key), tensors) for key in model.saved_state},
    ]


def unpack(node: Any, tensors: dict[str, Array], declared: Any = Any) -> Any:
    """Rebuild a value of the `declared` type. A malformed `node` raises some ordinary exception."""
    union = typing.get_origin(declared) in (typing.Union, types.UnionType)
    choices = typing.get_args(declared) if union else (declared,)
    value = _build(node, tensors, choices) if type(node) is list else node
    require(type(node) is not dict, "a value has no tag")
    if any(_is_a(value, choice) for choice in choices):
        return value
    require(type(value) is int and float in choices, f"a {type(value).__name__} stands for {declared}")
    return float(value)


def _is_a(value: Any, declared: Any) -> bool:
    origin = typing.get_origin(declared) or declared
    if origin is Literal:
        return isinstance(value, str | int) and value in typing.get_args(declared)
    if origin is int:
        return type(value) is int and abs(value) < 1 << 63
    return origin is Any or isinstance(value, origin or types.NoneType)


def _build(node: list[Any], tensors: dict[str, Array], choices: tuple[Any, ...]) -> Any:
    match node:
        case ["list" | "tuple" as tag, list(items)]:
            inner = _arguments(choices, _SEQUENCES[tag]) or (Any, ...)
            if tag == "list" or inner[-1] is ...:
                return _SEQUENCES[tag](_unpack_items(items, tensors, inner[0]))
            return tuple(unpack(item, tensors, kind) for item, kind in zip(items, inner, strict=True))
        case ["dict", list(keys), list(values)]:
            key, value = _arguments(choices, dict) or (Any, Any)
            return dict(
                zip(_unpack_items(keys, tensors, key), _unpack_items(values, tensors, value), strict=True)
            )
        case ["array", str(name), str(dtype), list(shape), "C" | "F" as order]:
            flat = tensors[name]
            if dtype.startswith(("datetime64", "timedelta64")) and flat.dtype == np.int64:
                flat = flat.view(dtype)
            require(flat.dtype.name == dtype, "an array has the wrong type")
            require(
                dtype != "bool" or flat.view(np.uint8).max(initial=0) <= 1, "a boolean is neither 0 nor 1"
            )
            return flat.reshape(shape, order=order)
        case ["labels", "O" | "U" | "S" | "T" as kind, list(shape), list(items)]:
            labels = _unpack_items(items, tensors, {"O": Any, "S": bytes}.get(kind, str))
            array = np.fromiter(labels, object, len(labels)) if kind == "O" else np.array(labels, kind)
            return array.reshape(shape)
        case ["scalar", list(array)]:
            return unpack(array, tensors, np.ndarray).reshape(())[()]
        case ["csr", shape, *parts]:
            return _build_csr(
                unpack(shape, tensors, tuple[int, int]), *_unpack_items(parts, tensors, np.ndarray)
            )
        case ["random", state]:
            state = unpack(state, tensors, tuple[str, np.ndarray, int, int, float])
            require(0 <= state[2] <= len(state[1]) == 624, "a random state is out of range")
            generator = np.random.RandomState()
            generator.set_state(state)
            return generator
        case ["record", str(name), dict(fields)]:
            named = [choice for choice in choices if _is_record(choice) and choice.__name__ == name]
            require(named, f"a {name} stands where none is declared")
            return _build_record(named[0], _unpack_fields(fields, tensors, _fields(named[0])))
        case ["estimator", str(name), dict(parameters), dict() | None as state]:
            return _build_estimator(name, parameters, state, tensors)
        case [str(tag), str(text)] if tag in _SPELLED:
            return _SPELLED[tag][2](text)
    raise InputError("a value is of no known form")


def _arguments(choices: tuple[Any, ...], container: type) -> tuple[Any, ...]:
    """Return the item types that `choices` declare for this container."""
    return next((typing.get_args(choice) for choice in choices if typing.get_origin(choice) is container), ())


def _unpack_items(items: list[Any], tensors: dict[str, Array], declared: Any) -> list[Any]:
    if declared in (str, Any) and set(map(type, items)) <= ({str} if declared is str else {str, int}):
        return items
    return [unpack(item, tensors, declared) for item in items]


def _unpack_fields(
    fields: dict[str, Any], tensors: dict[str, Array], declared: dict[str, Any]
) -> dict[str, Any]:
    require(
        fields.keys() == declared.keys(), f"fields are missing or unknown: {sorted(fields.keys() ^ declared)}"
    )
    return {name: unpack(fields[name], tensors, kind) for name, kind in declared.items()}


def _build_csr(shape: tuple[int, int], data: Array, indices: Array, starts: Array) -> Any:
    require_array(data, "sparse data", None, (None,))
    require_array(indices, "sparse indices", (np.int32, np.int64), data.shape, low=0, below=shape[1])
    require_array(starts, "sparse rows", indices.dtype, (shape[0] + 1,), low=0, below=len(data) + 1)
    require((np.diff(starts) >= 0).all(), "sparse rows are out of order")
    return sparse.csr_array((data, indices, starts), shape)


def _build_record(kind: Any, fields: dict[str, Any]) -> Any:
    if issubclass(kind, tuple):
        record = kind(**fields)
    else:  # `__post_init__` may run kernels, so it waits for the check.
        record = object.__new__(kind)
        for name, value in fields.items():
            object.__setattr__(record, name, value)
    for hook in ("check_state", "__post_init__"):
        if hasattr(record, hook):
            getattr(record, hook)()
    return record


def _build_estimator(name: str, parameters: dict[str, Any], state: Any, tensors: dict[str, Array]) -> Any:
    kind = _estimator_class(name)
    require(kind is not None, f"this version of Hedgerow has no model named {name!r}")
    model = kind(**{key: unpack(value, tensors) for key, value in parameters.items()})
    if state is not None:
        for key, value in _unpack_fields(state, tensors, kind.saved_state).items():
            setattr(model, key, value)
        if isinstance(getattr(model, "schema_", None), Schema):
            adopt_schema(model, model.schema_)
        model.check_state()
    return model


def _estimator_class(name: str) -> Any:
    if name in _TREES:
        from sklearn import tree

        return getattr(tree, name)
    kind = getattr(hedgerow, name) if name in hedgerow.__all__ else None  # type: ignore[attr-defined]
    return kind if hasattr(kind, "saved_state") else None


def _is_record(kind: Any) -> bool:
    return isinstance(kind, type) and (dataclasses.is_dataclass(kind) or hasattr(kind, "_fields"))


def _fields(kind: Any) -> dict[str, Any]:
    hints = _hints(kind)
    if dataclasses.is_dataclass(kind):
        return {field.name: hints[field.name] for field in dataclasses.fields(kind) if field.init}
    return hints
