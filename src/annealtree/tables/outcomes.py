"""Reading outcomes and weights: labels, numbers and censored times. Rows count from 0."""

import re
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import column_or_1d

from annealtree.core.cautions import warn
from annealtree.core.checks import check_number
from annealtree.core.follow_up import FollowUp, as_typed, tie_times
from annealtree.core.survival import censoring_curve
from annealtree.tables.column import Column, listed
from annealtree.tables.schema import as_pandas

_SURVIVAL_FORMS = (
    "y must be a DataFrame with the columns 'time' and 'event', or a structured array of a "
    "boolean event and a time, as in scikit-survival"
)
# Names of a boolean column whose True may well mean that the event did not happen.
_NO_EVENT = re.compile(
    r"(?<!un)(?<!not)(?<!non)censor(ed|ing)|alive|living|surviv(ed|or)|free$|^noevent|^lostto"
    r"|^cnsr"
)
# Names that are used both ways round.
_CENSOR = re.compile(r"^(is)?cens(or|$|flag|stat|ind)")
_EITHER = re.compile(r"^(is)?(survival|lost|ltfu|drop(ped)?out|withdr[ae]wn?)(flag|status)?$")
_TAIL = 20  # values by which a tail is judged; at most one row in so many is a stray


def check_length(name: str, n_values: int, n_rows: int) -> None:
    """Raise a ValueError unless there is one value for each row of X."""
    if n_values != n_rows:
        raise ValueError(
            f"X has {n_rows:,} rows but {name} has {n_values:,}. Give one for each row of X."
        )


def _refuse_rows(name: str, wrong: np.ndarray, fault: str, remedy: str) -> None:
    if wrong.any():
        count = np.count_nonzero(wrong)
        others = f" and {count - 1:,} more" if count > 1 else ""
        raise ValueError(
            f"{name} is {fault} at row {wrong.argmax()} (counting from 0){others}. {remedy}"
        )


def _complete(values: Any, name: str, n_rows: int) -> np.ndarray:
    """Return one value for each row, none of them missing."""
    values = as_pandas(values)
    if np.ma.is_masked(values):
        values = values.astype(object).filled(np.nan)
    # Left to itself, numpy would turn a NaN among strings into the label "nan".
    array = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
    if array.ndim == 2 and array.shape[1] == 1:
        array = column_or_1d(array, warn=True)
    if array.ndim != 1:
        raise ValueError(
            f"{name} should be a 1d array, one value a row, not of shape {array.shape}."
        )
    check_length(name, len(array), n_rows)
    if not array.dtype.names:  # pandas 2 fails on records, which the callers refuse
        _refuse_rows(name, pd.isna(array), "missing (NaN)", "Drop such rows, or fill them in.")
    if array.dtype == object:
        inferred = pd.Series(array, dtype=object).infer_objects()
        return inferred.to_numpy() if inferred.dtype.kind in "biuf" else array
    return array


def read_numbers(values: Any, name: str, n_rows: int) -> np.ndarray:
    """Return one finite float for each row."""
    array = _complete(values, name, n_rows)
    if array.dtype.kind in "Mm":
        raise ValueError(f"{name} holds dates or durations. Convert it to numbers, such as days.")
    if array.dtype.kind not in "biuf":
        try:
            array = Column(name).encode(pd.Series(array, dtype=object))
        except (ValueError, TypeError) as error:
            strays = array[pd.isna(pd.to_numeric(array.astype(str), errors="coerce"))]
            raise ValueError(
                f"{name} must be numbers, but holds {listed(strays.tolist())}. Convert them."
            ) from error
    array = array.astype(np.float64, copy=False)
    _refuse_rows(name, ~np.isfinite(array), "infinite or blank", "Drop or correct such rows.")
    return array


def read_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    """Return one weight for each row: finite, at least 0, and not all 0. Do not write to it."""
    if sample_weight is None:
        return np.ones(n_rows)
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    weight = read_numbers(sample_weight, "sample_weight", n_rows)
    _refuse_rows("sample_weight", weight < 0, "negative", "Weights must be 0 or more.")
    if not weight.any():
        raise ValueError("sample_weight is zero for every row. At least one must be positive.")
    return weight


def read_counts(counts: Any, n_rows: int) -> np.ndarray:
    """Return one whole number of 0 or more for each row, as floats."""
    if isinstance(counts, Real):
        counts = np.full(n_rows, counts)
    values = read_numbers(counts, "counts", n_rows)
    _refuse_rows("counts", values < 0, "negative", "A count must be 0 or more.")
    _refuse_rows("counts", values > 2**53, "too large", "Check the counts.")
    whole = values.round()  # a share times a total is whole only to within rounding
    remedy = "Round the counts, or pass them as sample_weight if they are weights."
    _refuse_rows("counts", ~np.isclose(values, whole, 1e-12, 0), "not a whole number", remedy)
    return whole


def read_exposure(exposure: Any, totals: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return each row's exposure. It may be 0 only where the row's total, or its weight, is."""
    if isinstance(exposure, Real):
        exposure = np.full(len(totals), exposure)
    values = read_numbers(exposure, "exposure", len(totals))
    _refuse_rows("exposure", values < 0, "negative", "Give the time itself, not its logarithm.")
    with np.errstate(over="ignore"):
        endless = (totals > values * np.finfo(float).max) & (weight > 0)
    _refuse_rows("exposure", endless, "0 while y is not", "Drop or correct such rows.")
    if not values[weight > 0].any():
        raise ValueError("exposure is 0 in every row of positive weight. Check the exposure.")
    return values


def warn_of_strays(values: np.ndarray, weight: np.ndarray, name: str) -> None:
    """Warn of a few values that lie far beyond what the tail of the others leads one to expect.

    On a log scale, the gap after the farthest of many values is about the mean by which the next
    ones exceed a threshold (Hill's estimate), or less. So a skewed outcome is allowed wide gaps.
    """
    rows = np.flatnonzero(weight > 0)
    away = np.abs(values[rows] / 2 - np.median(values[rows] / 2))
    far = np.log(np.sort(away[away > 0])[::-1])
    for n_strays in np.flatnonzero(-np.diff(far[: len(rows) // _TAIL + 2]) > np.log(5))[::-1] + 1:
        tail, strays = far[n_strays : n_strays + _TAIL], np.argsort(-away, kind="stable")[:n_strays]
        codes = np.unique(values[rows[strays]])
        gap, usual = far[n_strays - 1] - tail[0], np.mean(tail - tail[-1])
        if len(codes) <= 3 and len(tail) >= _TAIL / 2 and gap > 10 * usual:
            others = np.delete(values[rows], strays)
            more = f" and {n_strays - 1:,} more" if n_strays > 1 else ""
            warn(
                f"{name} is {' or '.join(f'{code:.10g}' for code in codes)} at row "
                f"{rows[strays].min()} (counting from 0){more}, while all other rows lie from "
                f"{others.min():.3g} to {others.max():.3g}. It is used as it is, and may decide "
                "the result. If it is a slip, or a code for missing, correct or drop it.",
            )
            return


def read_labels(y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct labels, sorted, and each row's place among them."""
    array = _complete(y := as_pandas(y), "y", n_rows)
    if array.dtype.names:
        raise ValueError(
            "y holds censored times. Give the classifier a horizon, or use OptimalSurvivalTree."
        )
    if array.dtype.kind == "f":
        _refuse_rows("y", np.isinf(array), "infinite", "Drop or correct such rows.")
        if (array % 1).any() and not isinstance(getattr(y, "dtype", None), pd.CategoricalDtype):
            raise ValueError(
                f"Unknown label type: y is continuous, with values such as "
                f"{array[array % 1 != 0][0]}. Use OptimalTreeRegressor, or declare classes "
                "with .astype('category')."
            )
    try:
        place, labels = pd.factorize(array)
        order = np.argsort(labels)
    except TypeError as error:
        raise ValueError(
            "Unknown label type: y mixes types that cannot be sorted. Use .astype(str)."
        ) from error
    if array.dtype.kind in "OU":
        blank = np.array([isinstance(label, str) and not label.strip() for label in labels])
        _refuse_rows("y", blank[place], "missing (blank)", "Drop such rows, or fill them in.")
    return labels[order].astype(array.dtype), np.argsort(order)[place]


def _survival_fields(y: Any) -> tuple[Any, Any, Any]:
    """Return the names of the time, the event and the entry, which may be None."""
    if isinstance(y, pd.DataFrame | Mapping):
        names = list(y)
    else:
        names = list(getattr(getattr(y, "dtype", None), "names", None) or ())
    lower = {str(name).lower(): name for name in names}
    entry = lower.get("entry")
    others = [name for name in names if name != entry]
    flags = [name for name in others if pd.api.types.is_bool_dtype(getattr(y[name], "dtype", None))]
    if "time" in lower and "event" in lower:
        time, event = lower["time"], lower["event"]
    elif len(others) == 2 and len(flags) == 1:
        time, event = others[1 - others.index(flags[0])], flags[0]
    else:
        raise ValueError(_SURVIVAL_FORMS + (f", but it has {listed(names)}." if names else "."))
    if unused := [name for name in others if name not in (time, event)]:
        warn(
            f"y has {listed(unused)}, which is not used. Only 'time', 'event' and 'entry', the "
            "time at which a row came under observation, are read. Rename or drop the others.",
        )
    return time, event, entry


def _letters(name: Any) -> str:
    return re.sub(r"[^a-z]", "", str(name).lower())


def suggests_no_event(name: Any) -> bool:
    """Say whether a column's name suggests that 1 or True marks a censored row."""
    return bool(_NO_EVENT.search(_letters(name)))


def is_used_both_ways(name: Any) -> bool:
    """Say whether some studies mark the event under this name, and others a censored row."""
    return any(pattern.search(_letters(name)) for pattern in (_CENSOR, _EITHER))


def _read_times(y: Any, name: Any, n_rows: int) -> np.ndarray:
    times = read_numbers(y[name], f"y[{name!r}]", n_rows)
    narrow = str(getattr(y[name], "dtype", "")).lower() in ("float32", "float[pyarrow]")
    return as_typed(times.astype(np.float32)) if narrow else times


def _read_events(y: Any, name: Any, n_rows: int, cause: Any) -> np.ndarray:
    """Return 0 for a censored row, and otherwise the number of its cause."""
    label, words = f"y[{name!r}]", _letters(name)
    code = read_numbers(y[name], label, n_rows)
    if words in ("censored", "iscensored"):
        return 1 - code
    remedy = "Name the column 'event', with True for the event and False for a censored row."
    if suggests_no_event(name):
        raise ValueError(f"Which value of {label} is the event? Its name suggests False. {remedy}")
    # In scikit-survival's arrays True is the event, though some call it "cens" or "censor".
    if is_used_both_ways(name) and not (_CENSOR.search(words) and isinstance(y, np.ndarray)):
        warn(f"True in {label} is read as the event. {remedy}")
    if cause is None:
        _refuse_rows(
            label,
            (code != 0) & (code != 1),
            "neither 0 nor 1",
            "Code the event as 1 or True, and a censored row as 0 or False. If 1, 2, ... are "
            "competing causes, keep them, and give the survival tree, the horizon classifier or "
            "the RewardEstimator the one of interest, such as cause=1.",
        )
    else:
        check_number("cause", cause, 1, 10**9, whole=True)
        remedy = "Code a censored row as 0, and the causes as 1, 2, ..."
        _refuse_rows(label, (code < 0) | (code % 1 != 0), "not a cause", remedy)
    return code


def read_follow_up(
    y: Any, n_rows: int, cause: Any = None, horizon: float | None = None
) -> tuple[FollowUp, str]:
    """Return each row's entry, time and kind of event, and the name of the time column.

    Times that differ only by rounding are tied, with one another and with the horizon.
    """
    time_name, event_name, entry_name = _survival_fields(y := as_pandas(y))
    time = _read_times(y, time_name, n_rows)
    code = _read_events(y, event_name, n_rows, cause)
    _refuse_rows(f"y[{time_name!r}]", time < 0, "negative", "A time must be 0 or more.")
    if entry_name is None:
        time, entry = tie_times(time, horizon), np.full(n_rows, -np.inf)
    else:
        label = f"y[{entry_name!r}]"
        entry = _read_times(y, entry_name, n_rows)
        _refuse_rows(label, entry < 0, "negative", "Use 0 for a row followed from the start.")
        time, entry = np.split(tie_times(np.append(time, entry), horizon), 2)
        remedy = "Both run from the same origin: a time is not counted from the row's entry."
        _refuse_rows(label, entry > time, f"after y[{time_name!r}]", remedy)
    event = code == (cause or 1)
    return FollowUp(time, event, (code > 0) & ~event, entry), str(time_name)


def weights_at_risk(rows: FollowUp, weight: np.ndarray) -> np.ndarray:
    """Give weight 0, with a warning, to the rows that left as they entered."""
    empty = (rows.entry == rows.time) & (weight > 0)
    if not empty.any():
        return weight
    if not weight[~empty].any():
        raise ValueError("Every row's entry equals its time, so none is ever at risk. Check y.")
    warn(
        f"{np.count_nonzero(empty):,} of the rows, such as row {empty.argmax()} (counting from 0), "
        "have no time at risk, since entry equals time. They are left out.",
    )
    return np.where(empty, 0.0, weight)


def read_survival(y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray, str]:
    """Return the times, the events and the time's name, where entry and causes cannot be used."""
    rows, name = read_follow_up(y, n_rows)
    if rows.delayed:
        raise ValueError(
            "The outcome has an 'entry' after time 0, but only the survival tree and the horizon "
            "classifier take delayed entry. Count each time from the row's entry, such as the "
            "start of treatment, and drop that column."
        )
    return rows.time, rows.event, name


def survival_target(time: Any, event: Any) -> np.ndarray:
    """Pack times and events into scikit-survival's structured array."""
    y = np.empty(len(time), dtype=[("event", bool), ("time", float)])
    y["event"], y["time"] = event, time
    return y


def check_followed(
    time: np.ndarray, known: np.ndarray, horizon: float, subject: str = "No row"
) -> None:
    """Refuse a horizon at which survival is unknown, because the last row was censored earlier."""
    if len(time) and not known[time == time.max()].all():
        raise ValueError(
            f"{subject} was followed until horizon={horizon:g}: the longest time is "
            f"{time.max():g}. Choose an earlier horizon, in the units of the times."
        )


def status_at_horizon(
    time: np.ndarray, event: np.ndarray, weight: np.ndarray, horizon: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return who had the event by the horizon, and weights that make up for the censored.

    A row censored before the horizon gets weight 0. Any other is divided by the Kaplan-Meier
    chance of staying uncensored until its status was known, so that the weighted share of events
    equals one minus the Kaplan-Meier survival at the horizon.
    """
    happened = event & (time <= horizon)
    known = (happened | (time >= horizon)) & (weight > 0)
    check_followed(time[weight > 0], known[weight > 0], horizon)
    chance = censoring_curve(time, event, weight).before(np.minimum(time, horizon))
    if chance[known].min() < 0.05:
        warn(
            f"Under 5% of rows stay uncensored until horizon={horizon:g}, so each of them stands "
            f"for up to {1 / chance[known].min():.0f} rows. An earlier horizon is more reliable.",
        )
    return happened, np.divide(weight, chance, out=np.zeros(len(time)), where=known)


def warn_if_reordered(X: Any, **by_row: Any) -> None:
    """Warn of each argument that has the index of X in another order."""
    if not isinstance(X, pd.DataFrame):
        return
    index = X.index
    for name, values in by_row.items():
        other = values.index if isinstance(values, pd.Series | pd.DataFrame) else index
        if other.equals(index) or (len(other), other.nlevels) != (len(index), index.nlevels):
            continue
        if other.isin(index).all() and index.isin(other).all():
            warn(
                f"{name} has the index of X in another order, but rows are matched by position. "
                f"Pass {name}.loc[X.index] to match them by index, or reset both indexes.",
            )
