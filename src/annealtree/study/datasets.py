"""Load the catalogue's datasets: prepared as the thesis does, or as they come."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from annealtree.study import paths
from annealtree.study.data import catalogue, download
from annealtree.study.data import packaged as packages
from annealtree.study.data.catalogue import TASKS, DatasetUnavailable, Entry
from annealtree.tables.outcomes import survival_target


@dataclass(frozen=True, eq=False)
class Dataset:
    """Features and outcome of one dataset.

    Attributes
    ----------
    entry : Entry
        Its catalogue entry, with ``title`` (its name in the thesis's tables), ``comparable``
        (whether these are the thesis's rows), ``note``, ``licence`` and ``credit``.
    X : DataFrame
        The features. From `load` they are all numbers, and none is missing.
    y : ndarray
        Labels 0..K-1, a number, or a structured array with the fields ``event`` and ``time``.
    treatment : ndarray or None
        For a policy, the candidate dose nearest to each row's, or the treatment's label.
    dose : ndarray or None
        For a policy, the treatment as recorded.
    doses : list of float or None
        The candidate doses; None where the treatments are categories.
    maximize : bool
        Whether a policy should raise the outcome.
    groups : ndarray or None
        The patient or household of each row, where one has several rows.
    """

    entry: Entry
    X: pd.DataFrame
    y: np.ndarray
    treatment: np.ndarray | None = None
    dose: np.ndarray | None = None
    doses: list[float] | None = None
    maximize: bool = True
    groups: np.ndarray | None = None

    @property
    def name(self) -> str:
        return self.entry.name


def names(task: str, packaged: bool = False) -> list[str]:
    """List a task's datasets in the thesis's order; with `packaged`, those that need no network."""
    _check_task(task)
    return [
        name
        for name, entry in catalogue.entries(task).items()
        if not packaged or entry.packaged or entry.same_file
    ]


def load(task: str, name: str, packaged: bool = False) -> Dataset:
    """Load a dataset as the thesis does: categories coded as integers, incomplete rows dropped.

    Parameters
    ----------
    task : {"classification", "policy", "survival", "regression"}
    name : str
        One of ``names(task)``.
    packaged : bool
        Read only the copy that ships in a pip package, never the mirror or the network. It has
        the original's rows, though perhaps in another order or rounded.

    Raises
    ------
    DatasetUnavailable
        If it cannot be had here. The message says what to do.
    """
    _check_task(task)
    entry = catalogue.entry(task, name)
    table = _read(entry, packaged).dropna().reset_index(drop=True)
    y = _pop_outcome(task, entry, table)
    groups = table.pop(entry.groups).to_numpy() if entry.groups else None
    dose = table.pop(entry.treatment).to_numpy() if task == "policy" else None
    X = pd.DataFrame({column: _as_numbers(values) for column, values in table.items()})
    if X.shape != (entry.n, entry.p):
        raise DatasetUnavailable(
            f"{name} came to {len(X)} rows and {X.shape[1]} features, not the catalogue's "
            f"{entry.n} and {entry.p}. Install the locked version of the package that holds it."
        )
    data = Dataset(entry, X, y, groups=groups)
    if dose is None:
        return data
    doses = [float(level) for level in entry.doses] or None
    treatment = dose if doses is None else nearest_dose(dose, np.array(doses))
    return replace(data, treatment=treatment, dose=dose, doses=doses, maximize=entry.maximize)


def load_available(
    task: str, wanted: list[str] | None = None, packaged: bool = False
) -> tuple[dict[str, Dataset], dict[str, str]]:
    """Load what can be had. Return the datasets by name, and for each skipped one what to do."""
    loaded, skipped = {}, {}
    for name in names(task, packaged) if wanted is None else wanted:
        try:
            loaded[name] = load(task, name, packaged)
        except DatasetUnavailable as error:
            skipped[name] = str(error)
    return loaded, skipped


def load_table(name: str) -> pd.DataFrame:
    """Load a table of ``data/tables.toml`` as it comes, with its text and its missing values."""
    return _read(catalogue.entry("tables", name), packaged=False)


def load_compas() -> pd.DataFrame:
    """Load the 6,907 COMPAS defendants with a recorded arrest, in non-identifying columns.

    ``two_year_recid`` is the outcome and ``decile_score`` the COMPAS score, which predicts
    recidivism from 5 up. The other 8 columns are features.
    """
    table = load_table("compas")
    return table[table.pop("days_b_screening_arrest").notna()].reset_index(drop=True)


def load_fourclass() -> Dataset:
    """Load FourClass: 862 points in the plane, labelled 0 or 1."""
    table = load_table("fourclass")
    y = (table.pop("label") > 0).to_numpy(dtype=np.int64)
    return Dataset(catalogue.entry("tables", "fourclass"), table.astype(float), y)


def load_support2() -> Dataset:
    """Load the 9,105 SUPPORT patients as they come, less the columns that leak their survival."""
    table = load_table("support2")
    y = survival_target(table.pop("time"), table.pop("event"))
    return Dataset(catalogue.entry("tables", "support2"), table, y)


def published(name: str) -> pd.DataFrame:
    """Read a table of ``data/published/``, such as ``"thesis_table_3_1"`` or ``"optima"``."""
    return pd.read_csv(paths.PUBLISHED / f"{name}.csv")


def _check_task(task: str) -> None:
    if task not in TASKS:
        raise ValueError(f"Unknown task {task!r}. Choose from {', '.join(TASKS)}.")


def _read(entry: Entry, packaged: bool) -> pd.DataFrame:
    if packaged and entry.same_file:
        table = download.read_checked(entry, packages.common_file(entry.same_file))
    elif entry.packaged and (packaged or not entry.file):
        table = packages.read(entry)
    elif packaged:
        raise DatasetUnavailable(
            f"No package ships {entry.name} as it is. Load it with packaged=False."
        )
    else:
        table = packages.grocery_pricing() if entry.rebuilt else download.fetch(entry)
    if entry.rows:
        table = table.query(entry.rows)
    # A packaged copy may have lost its identifiers already.
    return table.drop(columns=entry.drop, errors="ignore")


def _pop_outcome(task: str, entry: Entry, table: pd.DataFrame) -> np.ndarray:
    outcome = table.pop(entry.target)
    if task == "classification":
        return pd.factorize(outcome, sort=True)[0]
    if task == "survival":
        return survival_target(table.pop(entry.time), outcome)
    return (outcome == entry.positive if entry.positive else outcome).to_numpy(dtype=float)


def _as_numbers(values: pd.Series) -> np.ndarray:
    """Number the levels of a text column alphabetically, and a categorical's in its own order."""
    if pd.api.types.is_numeric_dtype(values):
        return values.to_numpy(dtype=float)
    return pd.factorize(values, sort=True)[0].astype(float)


def nearest_dose(dose: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return the nearest of some sorted levels to each dose."""
    # Rounded so that a dose halfway between two levels always goes to the higher.
    midpoints = ((levels[:-1] + levels[1:]) / 2).round(9)
    return levels[np.searchsorted(midpoints, dose, side="right")]
