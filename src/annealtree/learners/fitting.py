"""Check and fit any scikit-learn model, with a seed and with weights."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.metrics import get_scorer
from sklearn.model_selection import GroupKFold, PredefinedSplit, StratifiedGroupKFold
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from annealtree.core.cautions import filters_restored
from annealtree.core.folds import deal_folds

# On a smaller matrix, starting threads takes longer than it saves.
_CELLS_FOR_THREADS = 2000


def is_estimator(model: Any) -> bool:
    """Say whether this is an instance of a scikit-learn estimator."""
    return hasattr(model, "fit") and hasattr(model, "get_params") and not isinstance(model, type)


def _is_search(model: Any) -> bool:
    """Say whether this chooses its estimator's parameters, as a GridSearchCV does."""
    return all(hasattr(model, name) for name in ("estimator", "cv", "scoring", "refit"))


def innermost(model: Any) -> Any:
    """Return the estimator that does the predicting, inside any pipelines and searches."""
    if isinstance(model, Pipeline):
        return innermost(model.steps[-1][1])
    return innermost(model.estimator) if _is_search(model) else model


def require_method(model: Any, parameter: str, kind: str, method: str) -> None:
    """Raise a ValueError unless the parameter's value is an estimator with this method."""
    if is_estimator(model):
        last = innermost(model)
        # A stack hides its methods until it is fitted, unless its final estimator is named.
        unnamed = getattr(last, "final_estimator", True) is None
        if _is_search(model) and not model.refit:
            raise ValueError(f"{parameter} is a search with refit=False. Give it refit=True.")
        if hasattr(type(last) if unnamed else last, method):
            return
    raise ValueError(f"{parameter} must be {kind} with a {method} method, not {model!r}.")


def fit_copy(
    model: Any,
    X: np.ndarray,
    y: Any,
    weight: np.ndarray,
    seed: int,
    groups: np.ndarray | None = None,
    **more: Any,
) -> Any:
    """Return a fitted copy of a model. It gets the seed unless it has one of its own."""
    model = clone(model)
    splitters = filter(_is_splitter, model.get_params().values())
    for part in nested(model) + [one for one in splitters if getattr(one, "shuffle", True)]:
        if getattr(part, "random_state", 0) is None:
            part.random_state = seed
    even = (weight == weight[0]).all()
    return fit_with(model, X, y, None if even else weight / weight.mean(), groups, **more)


def fit_with(
    model: Any, X: Any, y: Any, weight: np.ndarray | None, groups: np.ndarray | None, **more: Any
) -> Any:
    """Fit a model, and get the weights, groups and `more` to the estimators inside it.

    The model is changed, so pass a copy. It is refused if it cannot take the weights, while groups
    go only where they are of use. The user's setting of metadata routing makes no difference.
    """
    given = more if weight is None else more | {"sample_weight": weight}
    if groups is not None:
        _deal_groups(model, y, groups)
        if _route_groups(model, groups):
            given = given | {"groups": groups}
    prefix, last = "", model
    while isinstance(last, Pipeline):
        prefix, last = f"{prefix}{last.steps[-1][0]}__", last.steps[-1][1]
    # Some ensembles take weights only without routing, so it is kept for those that need it.
    direct = all(has_fit_parameter(last, name) for name in given)
    if (direct and not _holds_pipeline(last, given)) or not all(map(_routes, nested(model))):
        with config_context(enable_metadata_routing=False):
            return model.fit(X, y, **{prefix + name: value for name, value in given.items()})
    with config_context(enable_metadata_routing=True):
        for part in nested(model):
            _request(part, given, any(part is one for one in _sliced_with_groups(model)))
        return model.fit(X, y, **given)


def nested(model: Any) -> list[Any]:
    """Return a model and every estimator nested in it, with those that a search may swap in."""
    parts = [model, *filter(is_estimator, model.get_params().values())]
    offered = [one for part in parts if _is_search(part) for one in _offered(part)]
    return parts + [part for one in filter(is_estimator, offered) for part in nested(one)]


def _offered(search: Any) -> list[Any]:
    """Return every value that a search lists for any parameter."""
    grids = getattr(search, "param_grid", None) or getattr(search, "param_distributions", [])
    grids = [grids] if isinstance(grids, dict) else grids
    lists = [values for grid in grids for values in grid.values()]
    return [one for values in lists if isinstance(values, list | tuple) for one in values]


def _sliced_with_groups(model: Any) -> list[Any]:
    """Return a model and the parts that groups can reach. Stacks do not pass them on."""
    inner = [model.estimator] if _is_search(model) else []
    if isinstance(model, Pipeline):
        inner = [step for _, step in model.steps if is_estimator(step)]
    return [model, *(part for one in inner for part in _sliced_with_groups(one))]


def _routes(model: Any) -> bool:
    """Say whether a model works under metadata routing, which AdaBoost does not."""
    try:
        getattr(model, "get_metadata_routing", dict)()
    except NotImplementedError:
        return False
    return True


def _is_splitter(value: Any) -> bool:
    return hasattr(value, "get_n_splits")


def _holds_pipeline(model: Any, given: dict[str, Any]) -> bool:
    """Say whether the arguments must pass through a pipeline, which needs them routed."""
    return bool(given) and any(isinstance(part, Pipeline) for part in nested(model))


def _deal_groups(model: Any, y: Any, groups: np.ndarray) -> None:
    """Give folds of whole groups to a model such as RidgeCV or a stack, if it names none."""
    while type(model) is Pipeline:  # another package's may resample the rows
        model = model.steps[-1][1]
    cv, group = getattr(model, "cv", ""), np.unique(groups, return_inverse=True)[1]
    takes_folds = type(model).__module__.startswith("sklearn.") and not _is_search(model)
    if takes_folds and isinstance(cv, Integral | None) and 0 < group.max() < len(group) - 1:
        stratum = np.unique(y, return_inverse=True)[1] if is_classifier(model) else 0 * group
        fold = deal_folds(stratum, group, min(int(cv or 5), group.max() + 1), np.arange)
        model.cv = list(PredefinedSplit(fold).split())


def _route_groups(model: Any, groups: np.ndarray) -> bool:
    """Make the searches that name no splitter keep groups whole. Say whether any part uses them."""
    n_groups, used = len(np.unique(groups)), False
    shared = n_groups < len(groups)
    for part in _sliced_with_groups(model):
        if shared and _is_search(part) and isinstance(part.cv, Integral | None):
            splitter = StratifiedGroupKFold if is_classifier(part) else GroupKFold
            part.cv = splitter(max(2, min(int(part.cv or 5), n_groups)))
        routing = getattr(getattr(part, "cv", None), "get_metadata_routing", None)
        used |= routing is not None and bool(routing().consumes("split", ["groups"]))
        used |= shared and has_fit_parameter(part, "groups")
    return used


def _request(part: Any, given: dict[str, Any], gets_groups: bool) -> None:
    """Have one estimator ask for the arguments that it takes. Transformers stay unweighted."""
    predicts = any(hasattr(type(part), name) for name in ("predict", "predict_survival_function"))
    taken = [name for name in given if has_fit_parameter(part, name)]
    if taken and hasattr(part, "set_fit_request"):
        wanted = {name: gets_groups if name == "groups" else predicts for name in taken}
        part.set_fit_request(**wanted)
    if "sample_weight" not in given:
        return
    if predicts and "sample_weight" not in taken and len(nested(part)) == 1:
        raise ValueError(f"{type(part).__name__} takes no sample_weight. Use a model that does.")
    if hasattr(part, "set_score_request"):
        part.set_score_request(sample_weight=True)
    scoring = getattr(part, "scoring", None)
    if _is_search(part) and isinstance(scoring, list | tuple | set | dict):
        named = scoring if isinstance(scoring, dict) else {name: name for name in scoring}
        part.scoring = {name: _weighted(scorer) for name, scorer in named.items()}
    elif scoring is not None and hasattr(part, "cv"):
        part.scoring = _weighted(scoring)


def _weighted(scoring: Any) -> Any:
    scorer = get_scorer(scoring)
    routes = hasattr(scorer, "set_score_request")
    return scorer.set_score_request(sample_weight=True) if routes else scorer


def fit_forest(
    forest: Any, X: np.ndarray, y: Any, weight: np.ndarray, seed: int, n_threads: int
) -> Any:
    """Fit a copy of a forest on threads. It predicts on one, so that its sums keep one order."""
    forest.set_params(n_jobs=n_threads if X.size >= _CELLS_FOR_THREADS else 1)
    with filters_restored:
        return fit_copy(forest, X, y, weight, seed).set_params(n_jobs=1)
