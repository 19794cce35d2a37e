"""A researcher's rival method: a class that params.yaml names by its import path."""

import ast
import inspect
import pkgutil
import sys
import time
from collections.abc import Iterator
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

import numpy as np

from annealtree.study import paths
from annealtree.study.data.splits import Split
from annealtree.study.experiments import scores
from annealtree.study.experiments.fingerprint import digest, is_installed, releases
from annealtree.study.experiments.jobs import Job


def find_class(path: str) -> type:
    """Import "module.Class" or "module:Class", from the checkout or from an installed package."""
    if str(paths.ROOT) not in sys.path:
        sys.path.append(str(paths.ROOT))
    try:
        found = pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(
            f"{path} cannot be imported ({error}). Write the class as module.Class, where the "
            f"module is installed or is a file in {paths.ROOT}."
        ) from error
    if not inspect.isclass(found) or not hasattr(found, "fit"):
        raise ValueError(f"{path} is not a class with a `fit` method. Name one that is.")
    return found


def sources(path: str) -> tuple[dict[str, Path], list[str]]:
    """Return the files of a rival's code by module, and the versions of its installed packages.

    Imports are followed within a folder of source code. An installed package counts by its version
    and by the class's own file.
    """
    modules = {find_class(path).__module__, path.replace(":", ".").rpartition(".")[0]}
    files: dict[str, Path] = {}
    used = set(modules)
    for name in modules:
        if not (file := getattr(sys.modules.get(name), "__file__", None)):
            continue
        files[name] = Path(file)
        if file.endswith(".py") and not is_installed(file):
            folder = Path(file).parents[name.count(".") + (Path(file).stem == "__init__")]
            reached = _reached(name, folder)
            files |= {module: source for module, source in reached.items() if source}
            used |= reached.keys()
    return dict(sorted(files.items())), sorted({its for name in used for its in releases(name)})


def _reached(module: str, folder: Path) -> dict[str, Path | None]:
    """Name all that a module imports through a folder's files, each with its file or None."""
    found: dict[str, Path | None] = {}
    pending = [module]
    while pending:
        if (name := pending.pop()) not in found:
            stem = folder.joinpath(*name.split("."))
            candidates = stem / "__init__.py", stem.with_suffix(".py")
            file = found[name] = next((path for path in candidates if path.is_file()), None)
            if file:
                pending += _imports(file, ".".join(file.relative_to(folder).parent.parts))
    return found


def _imports(file: Path, package: str) -> Iterator[str]:
    """Name every module that a file may import, within functions too."""
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield base
            yield from (f"{base}.{alias.name}" for alias in node.names)


def make_job(split: Split, depth: int, spec: dict[str, Any]) -> Job:
    """Return the job of a rival, which gets those of the protocol's limits that its class takes.

    One without `max_depth` makes the same job at every depth, and so runs once.
    """
    protocol = {"max_depth": depth, "min_samples_leaf": split.min_leaf}
    protocol |= {"random_state": split.number, "n_jobs": 1}
    taken = {name: value for name, value in protocol.items() if name in _arguments(spec["class"])}
    return Job(
        run_rival, split, spec["class"], taken | spec.get("params", {}), _digest(spec["class"])
    )


def run_rival(split: Split, path: str, params: dict[str, Any], code: str) -> dict[str, Any]:
    """Fit a rival to a split's training rows, and return its scores on the test rows."""
    if _digest(path) != code:
        raise RuntimeError(f"{path} is not the same code here. Restart the kernel or the workers.")
    X, y, X_test, y_test = map(
        np.asarray, (split.X_train, split.y_train, split.X_test, split.y_test)
    )
    if split.task == "classification":
        # Some libraries take only the labels 0, 1, ... A class that training lacks becomes -1.
        labels, y = np.unique(y, return_inverse=True)
        y_test = np.where(np.isin(y_test, labels), np.searchsorted(labels, y_test), -1)
    sign = 1 if split.maximize else -1
    model = find_class(path)(**params)
    began = time.process_time()
    # Copies, since a rival that scaled its input in place would change the other methods' rows.
    model.fit(X.copy(), sign * y if split.task == "policy" else y.copy())
    result = {"seconds": round(time.process_time() - began, 4), "n_splits": _n_splits(model)}
    X, X_test = X.copy(), X_test.copy()
    if split.task == "classification":
        found = scores.classification_scores(_Probabilities(model, y.max() + 1), X_test, y_test)
    elif split.task == "regression":
        found = scores.regression_scores(_Numbers(model), y, X_test, y_test)
    elif split.task == "policy":
        chosen = _prescribe(model, X_test, y.shape[1])
        found = scores.policy_scores(chosen, y, y_test, split.maximize)
    else:
        found = _survival_scores(model, X, y, X_test, y_test)
    return result | found


class _Probabilities:
    """A classifier's probabilities. Without `predict_proba`, it is sure of each prediction."""

    def __init__(self, model: Any, n_classes: int) -> None:
        self.model, self.classes_ = model, np.arange(n_classes)

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        n_classes = len(self.classes_)
        if not hasattr(self.model, "predict_proba"):
            return np.eye(n_classes)[_indices(self.model.predict(X), len(X), n_classes)]
        proba = _numbers(self.model.predict_proba(X), (len(X), n_classes), "predict_proba")
        if proba.min() < 0 or not np.allclose(proba.sum(axis=1), 1, atol=1e-4):
            raise ValueError("predict_proba must return rows of probabilities that sum to 1.")
        return proba[:, np.argsort(getattr(self.model, "classes_", self.classes_))]


class _Numbers:
    """A regressor's predictions, one a row. A column of them would broadcast in the score."""

    def __init__(self, model: Any) -> None:
        self.model = model

    def predict(self, X: np.ndarray) -> np.ndarray:
        return _numbers(np.ravel(self.model.predict(X)), (len(X),), "predict")


def _prescribe(model: Any, X: np.ndarray, n_treatments: int) -> np.ndarray:
    predicted = np.asarray(model.predict(X))
    if predicted.ndim == 1:
        return _indices(predicted, len(X), n_treatments)
    return _numbers(predicted, (len(X), n_treatments), "predict").argmax(axis=1)


def _survival_scores(model: Any, X: np.ndarray, y: Any, X_test: Any, y_test: Any) -> dict[str, Any]:
    if hasattr(model, "apply") and np.ndim(model.apply(X.astype(np.float32))) == 1:
        ours = type(model).__module__.startswith("annealtree.")
        ratio = model.predict(X_test) if ours else None
        return scores.survival_scores(model, X, y, X_test, y_test, ratio)
    if not hasattr(model, "predict_cumulative_hazard_function"):
        raise ValueError(
            "A survival rival needs `apply`, which gives each row's leaf, or "
            "`predict_cumulative_hazard_function`, as in scikit-survival."
        )
    return scores.hazard_scores(model, X, y, X_test, y_test)


def _numbers(values: Any, shape: tuple[int, ...], method: str) -> np.ndarray:
    array = np.asarray(values, dtype=float)
    if array.shape != shape or not np.isfinite(array).all():
        found = "missing or infinite ones" if array.shape == shape else array.shape
        raise ValueError(f"{method} must return numbers of shape {shape}, not {found}.")
    return array


def _indices(values: Any, n_rows: int, count: int) -> np.ndarray:
    array = _numbers(np.ravel(values), (n_rows,), "predict")
    if not np.isin(array, np.arange(count)).all():
        raise ValueError(f"predict must return whole numbers from 0 to {count - 1}.")
    return array.astype(int)


def _n_splits(model: Any) -> float:
    if hasattr(model, "n_splits_"):
        return int(model.n_splits_)
    if hasattr(getattr(model, "tree_", None), "n_leaves"):
        return int(model.tree_.n_leaves) - 1
    return np.nan


@cache
def _arguments(path: str) -> frozenset[str]:
    """Name a constructor's arguments, with those that it passes on to a base class."""
    names: set[str] = set()
    for owner in find_class(path).__mro__[:-1]:
        if "__init__" in vars(owner):
            arguments = inspect.signature(vars(owner)["__init__"]).parameters.values()
            names |= {argument.name for argument in arguments}
            if not any(argument.kind is argument.VAR_KEYWORD for argument in arguments):
                break
    return frozenset(names)


# Cached for as long as the module stays imported: a later edit is not the code that would run.
@cache
def _digest(path: str) -> str:
    files, versions = sources(path)
    return digest(files.values(), *files, *versions)
