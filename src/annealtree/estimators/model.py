"""What trees and rule lists share: reading rows, saving, exports to code, Jupyter's display."""

import textwrap
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from os import PathLike
from typing import Any, ClassVar, TypeVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from annealtree.estimators.parameters import check_size
from annealtree.estimators.saving import storage
from annealtree.explain.code.logic import Program
from annealtree.explain.code.python import export_python
from annealtree.explain.code.sql import export_sql
from annealtree.tables.outcomes import warn_if_reordered
from annealtree.tables.schema import Schema, as_table

# A row this much lighter than the heaviest counts as weight 0, so that no sum underflows.
_NEGLIGIBLE = 1e-100
_STATE = "versioned state"  # its key in a pickle; the space keeps it apart from any attribute
_Documented = TypeVar("_Documented")


def filling_docs(texts: Mapping[str, str]) -> Callable[[_Documented], _Documented]:
    """Return a decorator that fills a docstring's marks, such as `{parameters}`, with `texts`."""

    def fill(owner: _Documented) -> _Documented:
        for mark, text in texts.items():
            if owner.__doc__ and mark in owner.__doc__:
                indent = owner.__doc__.partition(mark)[0].rpartition("\n")[2]
                owner.__doc__ = owner.__doc__.replace(indent + mark, textwrap.indent(text, indent))
        return owner

    return fill


def weighty(weight: np.ndarray) -> np.ndarray:
    """Say which rows weigh enough to be kept."""
    kept = weight > weight.max() * _NEGLIGIBLE
    if not kept.any():
        raise ValueError("Every row's weight is zero or overflows. Check the weights.")
    return kept


def as_typed(labels: np.ndarray) -> tuple[Any, ...]:
    """Return classes or treatments as objects that print as the user wrote them."""
    return tuple(pd.Index(labels) if labels.dtype.kind in "Mm" else labels.tolist())


class TableModel(BaseEstimator, ABC):
    """A model of a table that can be saved, and that draws itself once it is fitted."""

    time_limit: float | None
    # The attributes that hold objects of our own classes. A pickle holds the state in their place.
    _inner_attributes: ClassVar[tuple[str, ...]]
    # Under metadata routing these arrive with no extra call, as groups do at a group splitter.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True, "counts": True}
    __metadata_request__score: ClassVar[dict[str, bool]] = {"counts": True}

    @abstractmethod
    def _to_state(self, for_pickle: bool = False) -> dict[str, Any]:
        """Return what the fit learned, without timings, as strict JSON.

        The state for a pickle may hold arrays too, and keeps every level of every category.
        """

    @abstractmethod
    def _from_state(self, saved: dict[str, Any]) -> None:
        """Check a state and set the fitted attributes.

        A wrong state raises ValueError, KeyError, IndexError or TypeError, which `load` rewords.
        """

    @abstractmethod
    def _image(self) -> dict[str, bytes]:
        """Return the fitted model's picture, by MIME type."""

    @abstractmethod
    def _used_columns(self) -> set[int]:
        """Return the columns that the fitted model tests."""

    @abstractmethod
    def _program(self, output: str, label: Any, horizon: float | None) -> Program:
        """Return the fitted model's logic, for the exports to code."""

    def _encode(self, X: Any) -> np.ndarray:
        """Encode new rows. They need only the columns that the model tests."""
        check_is_fitted(self)
        return self.schema_.encode(X, type(self).__name__, self._used_columns(), self._thresholds)

    def _thresholds(self, feature: int) -> list[float]:
        """Return the numbers that the model compares a column with."""
        tests = self._program("leaf", None, None).cases.tests()
        return [t.value for t in tests if t.subject == feature and isinstance(t.value, float)]

    def _encode_row(self, row: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.schema_.encode_row(row, type(self).__name__, self._used_columns())

    def _read_table(self, X: Any, y: Any, **by_row: Any) -> pd.DataFrame | np.ndarray:
        """Return X as a table within the limits. `by_row` holds the other arguments of `fit`."""
        if len(getattr(X, "shape", ())) == 2:
            check_size(*X.shape)  # before a conversion can take memory
        table = as_table(X)
        check_size(*table.shape)
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        warn_if_reordered(X, y=y, **by_row)
        return table

    def _set_schema(self, schema: Schema) -> None:
        self.schema_, self.n_features_in_ = schema, len(schema)
        self.__dict__.pop("feature_names_in_", None)
        if schema.named:
            self.feature_names_in_ = np.array(schema.names, dtype=object)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted model as JSON, for `annealtree.load`. No partial file is ever left."""
        storage.save(self, path)

    def export_sql(
        self,
        dialect: str = "sqlite",
        output: str = "prediction",
        *,
        label: Any = None,
        horizon: float | None = None,
        duration_unit: str | Mapping[str, str] | None = None,
    ) -> str:
        """Return the model as one SQL expression, over columns that are named as in the fit.

        docs/guide/hand_over.md lists the types that the columns may have. Levels are compared
        exactly, whatever the collation. NULL and NaN are missing, but empty text is a level.

        The result is NULL for a value that `predict` would refuse, or whose meaning is in doubt:

        - an infinity, a boolean other than 0 or 1, or in SQLite a value of the wrong type;
        - a number that may stand for a level of text, as 2139 does for "02139";
        - a value that nearly equals a decimal level, or may be another spelling of a date level;
        - text whose padding by CHAR hides which level it is;
        - an interval with months or years, whose length is not fixed;
        - a date with a time zone where training had none, or the other way round.

        Parameters
        ----------
        dialect : {"sqlite", "postgresql", "duckdb"}, default="sqlite"
        output : {"prediction", "probability", "leaf"}, default="prediction"
            What `predict` gives, one probability, or what `apply` gives.
        label : optional
            The class whose probability is wanted. Of two classes, by default the positive one.
        horizon : float, optional
            For a survival tree's probability: the time by which the event happens. One beyond the
            follow-up draws a warning.
        duration_unit : {"D", "h", "min", "s", "ms", "us", "ns"} or dict by column, optional
            The unit of durations that the database holds as numbers. `DataFrame.to_sql` stores
            them in the column's `.dt.unit`. Without it, SQLite takes seconds, with a warning, and
            the other databases refuse a number.

        Returns
        -------
        str
        """
        return export_sql(self._program(output, label, horizon), dialect, duration_unit)

    def export_python(
        self, output: str = "prediction", *, label: Any = None, horizon: float | None = None
    ) -> str:
        """Return the source of a function `predict(row)` that needs only the standard library.

        `row` is a dict of values by column name, with None for a missing one.

        Parameters
        ----------
        output, label, horizon
            As for `export_sql`.

        Returns
        -------
        str
        """
        return export_python(self._program(output, label, horizon))

    def __getstate__(self) -> dict[str, Any]:
        attributes = dict(super().__getstate__())
        if not self.__sklearn_is_fitted__():
            return attributes
        for name in self._inner_attributes:
            del attributes[name]
        return attributes | {_STATE: (storage.FORMAT_VERSION, self._to_state(for_pickle=True))}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        attributes = storage.parameter_defaults(type(self)) | attributes
        version, saved = attributes.pop(_STATE, (1, None))
        storage.refuse_newer(version, "This pickle")
        super().__setstate__(attributes)
        if self.__sklearn_is_fitted__() and saved is None:
            # Release 0.1.0 pickled the inner objects. Rebuilding them adds any newer attribute.
            saved = self._to_state(for_pickle=True)
        if saved is not None:
            self._from_state(saved)
            self.__dict__.update(attributes)  # what the state leaves out, such as history_

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, Any]:
        if not self.__sklearn_is_fitted__():
            return super()._repr_mimebundle_(**kwargs)
        return {"text/plain": repr(self), **self._image()}

    @property
    def _repr_html_(self) -> Any:
        # Jupyter prefers HTML to an image, so scikit-learn's diagram would hide the picture.
        if self.__sklearn_is_fitted__():
            raise AttributeError("A fitted model is shown as an image.")
        return super()._repr_html_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "schema_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.required = True
        tags.non_deterministic = self.time_limit is not None
        return tags
