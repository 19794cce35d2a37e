"""What each search cannot honour. Every such refusal, and the guide's table, comes from here."""

from annealtree.core.checks import is_auto
from annealtree.search.request import Request
from annealtree.search.settings import SEARCHES
from annealtree.tasks.base import Task
from annealtree.tasks.policy import PolicyTask

ANNEAL, THESIS, LOCAL, GREEDY, EXACT = (f"search={name!r}" for name in SEARCHES)
BASELINES = THESIS, LOCAL, GREEDY
# F1, the ROC areas, a function and a budget have a search of their own, annealed or exact.
WHOLE_TREE = "a criterion or budget that scores the whole tree"
SIZE_PATH, RASHOMON = "size_path", "rashomon_set"
SLOPES = "slopes=True"
_UNSTEERED = *BASELINES, EXACT, WHOLE_TREE, RASHOMON

# What a user may ask for, and the searches that refuse it.
REFUSALS = {
    WHOLE_TREE: (*BASELINES, SIZE_PATH, RASHOMON),
    EXACT: (SIZE_PATH,),
    "max_depth=None": (ANNEAL, *BASELINES),
    "max_split_features=2": (EXACT, WHOLE_TREE, RASHOMON),
    "monotonic_cst": _UNSTEERED,
    "fixed_splits": _UNSTEERED,
    "max_variables": _UNSTEERED,
    "a teacher of your own": (EXACT, WHOLE_TREE, RASHOMON),
    "robustness": (EXACT, WHOLE_TREE, SLOPES),
    SLOPES: (THESIS, LOCAL, EXACT, WHOLE_TREE, RASHOMON),
}
_WAYS_ROUND = {
    SLOPES: "fit a tree without slopes",
    SIZE_PATH: "try the sizes with GridSearchCV",
    RASHOMON: "fit one tree at a time",
    WHOLE_TREE: "use a loss that sums over the leaves, with misclassification_costs or costs",
}


def _in_force(request: Request) -> list[str]:
    """Name the request's search, and all that it asks of it."""
    given = {
        **{f"search={name!r}": isinstance(request.search, kind) for name, kind in SEARCHES.items()},
        WHOLE_TREE: request.objective is not None,
        "max_depth=None": request.max_depth is None,
        "max_split_features=2": request.max_split_features == 2,
        **dict.fromkeys(request.constraints.names if request.constraints else (), True),
        "a teacher of your own": request.teacher is not None and not is_auto(request.teacher),
        "robustness": bool(request.robustness),
        SLOPES: request.slopes,
    }
    return [name for name, applies in given.items() if applies]


def _way_round(search: str, refused: list[str]) -> str:
    if search in _WAYS_ROUND:
        return f", or {_WAYS_ROUND[search]}"
    unable = {other for name in refused for other in REFUSALS[name]}
    able = [other for other in (ANNEAL, EXACT, *BASELINES) if other not in unable]
    return f", or use {' or '.join(able)}" if able else ""


def check_slopes(request: Request, task: Task) -> None:
    """Raise a ValueError if slopes are asked for where a prediction is not one number."""
    if request.slopes and isinstance(task, PolicyTask):
        raise ValueError(
            f"{SLOPES} cannot be combined with a policy, whose leaves each choose a treatment. "
            "Leave that out, or estimate who gains more with OptimalEffectTree."
        )
    if request.slopes and getattr(request.complexity, "score", "honest") != "honest":
        raise ValueError(
            f"{SLOPES} cannot be combined with Tuning(score='thesis'), which scores leaves alone. "
            "Leave one of them out."
        )
    if request.slopes and task.family == "multinomial" and (n_classes := task.stats.shape[1]) > 2:
        raise ValueError(
            f"{SLOPES} cannot be combined with more than two classes, and y has {n_classes:,}. "
            "Leave that out, or merge classes."
        )


def check_support(request: Request, *callers: str) -> None:
    """Raise a ValueError if the request's search, or a caller such as `SIZE_PATH`, must refuse."""
    asked = _in_force(request)
    for search in (*callers, *asked):
        if refused := [name for name in asked if search in REFUSALS.get(name, ())]:
            raise ValueError(
                f"{' and '.join(refused)} cannot be combined with {search}. "
                f"Leave that out{_way_round(search, refused)}."
            )
