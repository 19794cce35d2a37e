"""Saving and loading models as versioned JSON. docs/internals/format.md describes the file.

To make an estimator savable, list its public name in `MODELS` and give it the two methods that
`TableModel` describes, `_to_state` and `_from_state`. Its parameters are saved and restored here.

A new parameter needs no code here. An older file lacks it and gets its default, so that default
must mean what it meant to have no such parameter when predicting, printing and plotting.
"""

import datetime
import hashlib
import inspect
import json
import math
import os
import shutil
import uuid
from collections.abc import KeysView, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray
from sklearn.utils.validation import check_is_fitted

import annealtree
from annealtree.search.settings import SEARCHES, Tuning

FORMAT = "annealtree"
FORMAT_VERSION = 3  # what we write; the older ones are read too
MODELS = (
    "OptimalEffectTree",
    "OptimalPolicyTree",
    "OptimalRuleList",
    "OptimalSurvivalTree",
    "OptimalTreeClassifier",
    "OptimalTreeRegressor",
)
_SETTINGS = {kind.__name__: kind for kind in (*SEARCHES.values(), Tuning)}
_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))
_FAULTS = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)


@dataclass(frozen=True, repr=False)
class NotSaved:
    """Stands for a parameter that JSON cannot hold, such as a function. `fit` refuses it."""

    description: str

    def __repr__(self) -> str:
        return f"<{self.description}, which was not saved: set it again>"


def _value_to_json(value: Any) -> Any:
    """Return a parameter or label as JSON. An object's one key names its type."""
    if value is pd.NA:
        return None
    if isinstance(value, np.bool_ | np.number | np.str_):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, pd.DataFrame):
        return {"frame": _value_to_json([list(value.index), list(value), value.to_numpy()])}
    if isinstance(value, datetime.date | np.datetime64):
        return {"date": pd.Timestamp(value).isoformat()}
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return {"duration": pd.Timedelta(value).isoformat()}
    if isinstance(value, set | frozenset):
        return [_value_to_json(item) for item in sorted(value, key=repr)]
    if isinstance(value, Mapping | pd.Series):
        return {"dict": [[_value_to_json(k), _value_to_json(v)] for k, v in value.items()]}
    if isinstance(value, tuple):
        return {"tuple": [_value_to_json(item) for item in value]}
    if isinstance(value, list | range | KeysView | np.ndarray | pd.Index | ExtensionArray):
        return [_value_to_json(item) for item in value]
    if isinstance(value, pd.Interval):
        return {"interval": _value_to_json([value.left, value.right, value.closed])}
    if type(value) in _SETTINGS.values():
        return {"settings": [type(value).__name__, _parameters_to_json(value, type(value))]}
    if isinstance(value, NotSaved):
        return {"not_saved": value.description}
    return {"not_saved": getattr(value, "__name__", type(value).__name__)}


def _value_from_json(saved: Any) -> Any:
    if isinstance(saved, list):
        return [_value_from_json(item) for item in saved]
    if not isinstance(saved, dict):
        return saved
    ((kind, content),) = saved.items()
    if kind == "settings":
        return _SETTINGS[content[0]](**_parameters_from_json(content[1]))
    if kind == "interval":
        return pd.Interval(*_value_from_json(content))
    if kind == "frame":
        index, columns, cells = _value_from_json(content)
        return pd.DataFrame(cells, index, columns)
    builders: dict[str, Any] = {"float": float, "dict": dict, "tuple": tuple, "not_saved": NotSaved}
    builders |= {"date": pd.Timestamp, "duration": pd.Timedelta}
    return builders[kind](_value_from_json(content))


def parameter_defaults(kind: type) -> dict[str, Any]:
    """Return the default of each parameter of a class of ours, or of the one that it extends."""
    ours = next(base for base in kind.__mro__ if base.__module__.startswith("annealtree."))
    parameters = inspect.signature(ours).parameters
    return {name: parameters[name].default for name in sorted(parameters)}


def _parameters_to_json(owner: Any, kind: type) -> dict[str, Any]:
    return {name: _value_to_json(getattr(owner, name)) for name in parameter_defaults(kind)}


def _parameters_from_json(saved: dict[str, Any]) -> dict[str, Any]:
    return {name: _value_from_json(value) for name, value in saved.items()}


def labels_to_json(labels: np.ndarray) -> dict[str, Any]:
    """Return classes or treatments as JSON that gives them back with their type."""
    dated = labels.dtype.kind in "Mm"
    values = _value_to_json(labels.astype(np.int64) if dated else labels)
    if not dated and _value_from_json(values) != labels.tolist():
        raise ValueError(
            f"Labels such as {labels[0]!r} cannot be saved as JSON. Fit with text or numbers."
        )
    return {"dtype": "str" if labels.dtype.kind == "U" else labels.dtype.name, "values": values}


def labels_from_json(saved: dict[str, Any] | np.ndarray) -> np.ndarray:
    """Undo `labels_to_json`. A pickle holds the array itself."""
    if isinstance(saved, np.ndarray):
        return saved
    values, dtype = _value_from_json(saved["values"]), np.dtype(saved["dtype"])
    if not isinstance(values, list) or len(set(values)) < len(values):
        raise ValueError("the labels are not a list of distinct values")
    if dtype.kind not in "biufUOMm" or dtype.itemsize > 16:
        raise ValueError("the labels have an unknown type")
    if dtype.kind == "O":
        return np.fromiter(values, dtype=object)
    return np.array(values, dtype=dtype).reshape(len(values))


def refuse_newer(version: Any, source: str) -> None:
    """Raise a ValueError if a file or pickle is in a format that came after this release."""
    if type(version) is int and version > FORMAT_VERSION:
        raise ValueError(
            f"{source} has format_version {version}, which is newer than the {FORMAT_VERSION} that "
            f"annealtree {annealtree.__version__} reads. Upgrade annealtree."
        )


def checksum(document: dict[str, Any]) -> str:
    """Return the SHA-256 of all but the checksum, whatever the file's layout and line ends."""
    content = {key: value for key, value in document.items() if key != "checksum"}
    text = json.dumps(content, sort_keys=True, separators=(",", ":"), allow_nan=False)
    return hashlib.sha256(text.encode()).hexdigest()


def _written(value: Any, indent: str = "\n") -> str:
    """Return JSON with a line for each key. A list of plain values takes one line, however long."""
    inner = indent + " "
    if isinstance(value, dict) and value:
        items = (f"{inner}{_written(key)}: {_written(item, inner)}" for key, item in value.items())
        return "{" + ",".join(items) + indent + "}"
    if isinstance(value, list) and {list, dict} & set(map(type, value)):
        return "[" + ",".join(inner + _written(item, inner) for item in value) + indent + "]"
    return _ENCODER.encode(value)


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model, so that `path` holds the old file or the whole new one."""
    check_is_fitted(model)
    # A user's subclass is saved as the estimator that it extends.
    kind = next(base for base in type(model).__mro__ if base.__name__ in MODELS)
    document = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "model": kind.__name__,
        "parameters": _parameters_to_json(model, kind),
        "state": model._to_state(),
    }
    document["checksum"] = checksum(document)
    text = _written(document) + "\n"
    content = text.encode(errors="backslashreplace")  # A lone surrogate becomes its JSON escape.
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.is_file():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote. No code in the file is run.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    estimator
        Fitted, with its parameters, predictions and exports. Its `history_` is empty.

    Raises
    ------
    ValueError
        If the file is truncated, edited, not a model, or in a newer format.
    """
    content = Path(path).read_bytes()
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ValueError(
            f"{path} is not complete JSON ({error}). It is truncated or is not a saved model: "
            "copy or save it again."
        ) from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f"{path} is not a model saved by annealtree.")
    version = document.get("format_version")
    refuse_newer(version, str(path))
    try:
        if version not in range(1, FORMAT_VERSION + 1):
            raise ValueError("its format_version is not valid")
        if document["checksum"] != checksum(document):
            raise ValueError("its checksum does not match")
        if document["model"] not in MODELS:
            raise ValueError(f"{document['model']!r} is not a kind of model")
        kind = getattr(annealtree, document["model"])
        model = kind(**_parameters_from_json(document["parameters"]))
        model._from_state(document["state"])
    except _FAULTS as error:
        fault = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
        raise ValueError(
            f"{path} was edited or damaged: {fault}. Restore the file, or save the model again."
        ) from error
    return model
