"""The keys of params.yaml and the values that each may take, as pydantic models."""

import re
from collections.abc import Callable, Iterable, Iterator
from difflib import get_close_matches
from typing import Annotated, Any, Literal

import pydantic
from pydantic import AfterValidator, ConfigDict, Field, conint, conlist

from annealtree.study.data.catalogue import TASKS
from annealtree.study.profile import PROFILES

# Repeated here, since their homes take seconds to import. A test compares them.
Schedule = Literal["geometric", "logarithmic", "linear"]
RewardMethod = Literal["doubly_robust", "direct", "weighted"]
# A name goes into file names and CSV cells, where pandas reads these words as something else.
_NOT_NAMES = ("na", "nan", "null", "none", "true", "false", "inf", "infinity")


def faults(params: Any, profile: str) -> Iterator[str]:
    """Yield a sentence for each key of a profile's pipeline that is missing, unknown or wrong."""
    model = _PIPELINES[profile]
    # Other sections are left alone: they may belong to stages of the researcher's own.
    sections = params.items() if isinstance(params, dict) else ()
    try:
        model.model_validate({key: value for key, value in sections if key in model.model_fields})
    except pydantic.ValidationError as refusal:
        yield from (_sentence(**error) for error in refusal.errors())


def _sentence(type: str, loc: tuple[Any, ...], msg: str, input: Any, **_: Any) -> str:
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in loc)[1:]
    remedy = re.sub("^(Input|List|String)", "It", msg.removeprefix("Value error, "))
    if type == "missing":
        return f"{key} is missing. Add it."
    if type == "extra_forbidden":
        return f"{key} is not a parameter. {input}"
    if loc[-1] == "[key]":
        return f"{'.'.join(loc[:-2])} has an entry named {input!r}. {remedy}."
    return f"{key} is {'empty' if input is None else repr(input)}. {remedy}."


def choose(wrong: Any, names: list[str]) -> str:
    """Suggest the name that was probably meant, or list them all."""
    close = get_close_matches(str(wrong), names, n=1)
    return f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(names)}."


class _Section(pydantic.BaseModel):
    """Some keys and no others. No value is converted, since the stages read the file as it is."""

    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _advise(cls, values: Any) -> Any:
        """Replace the value of an unknown key by advice, which its error then carries."""
        known = list(cls.model_fields)
        if not isinstance(values, dict):
            required = [key for key in known if cls.model_fields[key].is_required()]
            raise ValueError(f"Give it the keys {', '.join(required)}")
        return {str(k): value if k in known else choose(k, known) for k, value in values.items()}


def _section(required: dict[str, Any], **optional: Any) -> Any:
    fields: dict[str, Any] = {key: (kind, ...) for key, kind in required.items()}
    fields |= {key: (kind, None) for key, kind in optional.items()}
    return pydantic.create_model("Section", __base__=_Section, **fields)


def _each(keys: Iterable[str], kind: Any) -> Any:
    return _section(dict.fromkeys(keys, kind))


def _listed(kind: Any, least: int = 1) -> Any:
    return Annotated[conlist(kind, min_length=least), AfterValidator(_distinct)]


def _such_that(kind: Any, holds: Callable[[Any], object], remedy: str) -> Any:
    def check(value: Any) -> Any:
        if not holds(value):
            raise ValueError(remedy)
        return value

    return Annotated[kind, AfterValidator(check)]


def _distinct(values: list[Any]) -> list[Any]:
    for place, value in enumerate(values):
        if value in values[:place]:
            raise ValueError(f"It has {value!r} twice. Remove one")
    return values


def _named(kind: Any) -> Any:
    """Ask for entries under names of the researcher's choice."""
    name: Any = _such_that(
        str,
        lambda name: re.fullmatch(r"(?a)[A-Za-z]\w{0,59}", name) and name.lower() not in _NOT_NAMES,
        "Start the name with a letter, use only letters, digits and underscores, and avoid "
        + ", ".join(_NOT_NAMES),
    )
    return dict[name, kind]


def _check_dataset(spec: Any) -> Any:
    """Ask for the keys that its task needs. A tagged union would put the task into their names."""
    task = spec.get("task") if isinstance(spec, dict) else None
    if task not in TASKS:
        return _section({"task": _TASK}).model_validate({"task": task})
    roles = {"survival": ("time", "event"), "policy": ("target", "treatment")}
    optional = {"features": _listed(_TEXT), "drop": _listed(_TEXT, 0), "read": dict[str, Any]}
    if task in roles:
        optional["positive"] = _SCALAR
    if task == "policy":
        optional |= {"doses": _listed(float, 2), "maximize": bool}
    required = dict.fromkeys(("task", "file", *roles.get(task, ("target",))), _TEXT)
    return _section(required, **optional).model_validate(spec)


_COUNT, _DEPTH, _STARTS = conint(ge=1), conint(ge=1, le=20), conint(ge=1, le=100_000)
_SEED, _FOLDS = conint(ge=0, lt=2**31), conint(ge=2, le=100)
_POSITIVE = Annotated[float, Field(gt=0)]
_SHARE = Annotated[float, Field(gt=0, lt=1)]
_LEAF_SHARE = Annotated[float, Field(gt=0, lt=0.5)]
_COMPLEXITY = Annotated[float, Field(ge=0, le=1)]
_TEXT: Any = Annotated[str, Field(min_length=1)]
_TASK: Any = Literal[TASKS]
_SCALAR = _such_that(Any, lambda value: isinstance(value, str | int | float), "Give one value")
_SOME_OR_ALL: Any = Annotated[
    _listed(_TEXT), pydantic.WrapValidator(lambda names, check: names == "all" or check(names))
]
_DATASET = Annotated[Any, AfterValidator(_check_dataset)]
_SHARES = {"test": _SHARE, "validation": _SHARE, "min_leaf": _LEAF_SHARE}
_POLICY_SHARES = _SHARES | {"rewards": RewardMethod}
_SIDE_EXPERIMENT = {"datasets": _COUNT, "max_cells": _COUNT, "splits": _COUNT, "depth": _DEPTH}
_SETTINGS = {
    "schedules": _listed(Schedule, 0),
    "chain_lengths": _listed(conint(ge=1, le=100), 0),
    "radii": _listed(conint(ge=1, le=100), 0),
}
_RUNS = {
    "depths": _each(TASKS, _listed(_DEPTH)),
    "starts": _STARTS,
    "start_cells": _COUNT | None,
    "min_starts": _STARTS,
    "anneal_effort": _POSITIVE,
    "shown": _each(TASKS, _TEXT),
    "settings": _section(_SIDE_EXPERIMENT | _SETTINGS),
    "equal_time": _section(_SIDE_EXPERIMENT),
}
_PROFILE = _section(
    {
        "data": _section(
            {"packaged": bool} | dict.fromkeys(TASKS, _SOME_OR_ALL),
            skip_unavailable=bool,
        ),
        "splits": _section(
            {"count": _COUNT, "max_cells": _COUNT | None, "min_rows": conint(ge=10)}
        ),
        "rewards": _section({"n_trees": _COUNT, "n_folds": _FOLDS, "nearest_dose": bool}),
        "runs": _section(_RUNS),
    }
)
_COHORT = dict.fromkeys(("cohort", "time", "event"), _TEXT) | {
    "features": _listed(_TEXT),
    "horizon": _POSITIVE,
}
_SARCOMA = {"min_samples_leaf": _COUNT, "classification_depth": _DEPTH, "survival_depth": _DEPTH}
_GIST = {
    "treatment": _TEXT,
    "required_features": _listed(_TEXT, 0),
    "depths": _each(PROFILES, _listed(_DEPTH)),
    "leaf_shares": _each(PROFILES, _listed(_LEAF_SHARE)),
}
_CASES = {
    "seed": _SEED,
    "splits": _each(PROFILES, _COUNT),
    "sarcoma": _section(_COHORT | _SARCOMA),
    "gist": _section(_COHORT | _GIST, validation=_TEXT | None, treated=_SCALAR | None),
}
_N_JOBS = _such_that(int, bool, "Set it to a number of processes, or -1 for one a core")
_SHARED = {
    "compute": _section({"n_jobs": _N_JOBS, "dask_scheduler": _TEXT | None}),
    "own": _section(
        {
            "datasets": _named(_DATASET),
            "shared_datasets": _named(_DATASET),
            "rivals": _named(_section({"task": _TASK, "class": _TEXT}, params=dict[str, Any])),
        }
    ),
    "protocol": _section(
        {"seed": _SEED}
        | {
            task: _section(shares, large=_section({"from_rows": _COUNT}, **shares))
            for task, shares in (dict.fromkeys(TASKS, _SHARES) | {"policy": _POLICY_SHARES}).items()
        }
    ),
    "case_studies": _section(
        _CASES,
        leaf_limits=_each(PROFILES, _listed(conint(ge=2) | None)),
        starts=_STARTS,
        anneal_effort=_POSITIVE,
        forest_trees=_COUNT,
        share=bool,
    ),
    "warfarin": _section(
        {
            "seed": _SEED,
            # Both the training rows and the rest of the 5,919 must hold every dose.
            "training_rows": _each(PROFILES, _listed(conint(ge=100, le=5800))),
            "splits": _each(PROFILES, _COUNT),
            "forest_trees": _COUNT,
            "anneal_effort": _POSITIVE,
        }
    ),
}
_SPARSE_TREES = _section(
    {
        "seed": _SEED,
        "n_folds": _FOLDS,
        "complexity": _SHARE,
        "max_depth": _DEPTH,
        "fourclass": _section({"complexity": _COMPLEXITY, "max_depth": _DEPTH, "max_fpr": _SHARE}),
        "scaling": _section(
            {
                "rows": _listed(conint(ge=10, le=6907)),
                "features": _listed(conint(ge=1, le=20)),
                "time_limit": _POSITIVE,
            }
        ),
    }
)
_PIPELINES = {
    "quick": _section(_SHARED | {"quick": _PROFILE}),
    "full": _section(_SHARED | {"full": _PROFILE, "sparse_trees": _SPARSE_TREES}),
}
