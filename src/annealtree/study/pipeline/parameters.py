"""Check params.yaml without reading any data. It is quick enough for every stage to do."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from annealtree.study.data import catalogue
from annealtree.study.data.catalogue import TASKS
from annealtree.study.pipeline.rules import (
    FLAG,
    OPTIONS,
    SCALAR,
    TEXT,
    Rule,
    choose,
    either,
    listed,
    number,
    one_of,
    rule,
    section,
    whole,
)
from annealtree.study.profile import PROFILES

# Repeated here, since their homes take seconds to import. A test compares them.
METHODS = ("peer", "local", "thesis", "anneal")
SCHEDULES = ("geometric", "logarithmic", "linear")
REWARDS = ("doubly_robust", "direct", "weighted")
STAND_INS = ("rotterdam", "rotterdam_node_positive", "gbsg")

# A name goes into file names and CSV cells, where pandas reads these words as something else.
_NOT_NAMES = ("na", "nan", "null", "none", "true", "false", "inf", "infinity")
_COUNT, _DEPTH, _STARTS = whole(1), whole(1, 20), whole(1, 100_000)
_SEED, _FOLDS = whole(0, 2**31 - 1), whole(2, 100)
_POSITIVE, _SHARE, _LEAF_SHARE = number(0), number(0, 1), number(0, 0.5)
_COMPLEXITY = number(0, 1, closed=True)


class ParameterError(ValueError):
    """params.yaml cannot be run as it is. The message lists every fault, with its remedy."""


def refuse(faults: Iterable[str]) -> None:
    """Raise a `ParameterError` if there is any fault."""
    if lines := [f"  - {fault}" for fault in faults]:
        raise ParameterError("\n".join(["Correct params.yaml:", *lines]))


def check_params(params: Any, profile: str) -> None:
    """Refuse any parameter of a profile's pipeline that is missing, unknown or out of range."""
    sections = _SHARED | {profile: _PROFILE}
    if profile == "full":
        sections["sparse_trees"] = _SPARSE_TREES
    # Other sections are left alone: they may belong to stages of the researcher's own.
    given = {k: v for k, v in params.items() if k in sections} if isinstance(params, dict) else {}
    refuse(section(sections)("", given))
    refuse(_conflicts(params, profile))


def own_cohorts(params: dict[str, Any]) -> dict[str, str]:
    """Return the paths of the case studies' cohorts that are not stand-ins, by their keys."""
    return {
        f"case_studies.{design}.{key}": source
        for design, key in (("sarcoma", "cohort"), ("gist", "cohort"), ("gist", "validation"))
        if (source := params["case_studies"][design].get(key)) and source not in STAND_INS
    }


def _conflicts(params: dict[str, Any], profile: str) -> Iterator[str]:
    """Find the faults that lie between parameters, each of which is sound alone."""
    data, own = params[profile]["data"], params["own"]
    for task in TASKS:
        shares = params["protocol"][task]
        for key, its in ((task, shares), (f"{task}.large", shares | shares.get("large", {}))):
            if its["test"] + its["validation"] >= 1:
                yield f"protocol.{key} leaves no rows to fit. Lower its test or validation."
                break
        entries = catalogue.entries(task)
        usable = [
            n for n, e in entries.items() if e.packaged or e.same_file or not data["packaged"]
        ]
        names = usable if data[task] == "all" else data[task]
        for name in names:
            if name not in entries:
                yield (
                    f"{profile}.data.{task} names {name!r}, which is not in data/{task}.toml. "
                    f"{choose(name, usable)} A table of your own goes under own.datasets."
                )
            elif name not in usable:
                yield (
                    f"{profile}.data.{task} names {name}, which no package ships. Remove it, or "
                    f"set {profile}.data.packaged to false to download it."
                )
        shared = [name for name, its in own["shared_datasets"].items() if its["task"] == task]
        if (shown := params[profile]["runs"]["shown"][task]) not in names + shared:
            yield (
                f"{profile}.runs.shown.{task} is {shown!r}, which is not in {profile}.data.{task} "
                f"or own.shared_datasets. Choose from {', '.join(names + shared)}."
            )
    yield from _taken_names(own)
    gist = params["case_studies"]["gist"]
    if absent := [name for name in gist["required_features"] if name not in gist["features"]]:
        yield f"case_studies.gist.required_features has {absent}. Add them to its features."
    if profile == "full" and not params["case_studies"].get("share"):
        for key in own_cohorts(params):
            yield (
                f"{key} is no stand-in ({', '.join(STAND_INS)}), and git tracks the full profile's "
                "results. Use the quick profile, or set case_studies.share to true to publish them."
            )


def _taken_names(own: dict[str, Any]) -> Iterator[str]:
    for key in ("datasets", "shared_datasets"):
        for name, spec in own[key].items():
            public = catalogue.entries(spec["task"])
            if name in public or name in (entry.title for entry in public.values()):
                yield f"own.{key}.{name} has the name of a public dataset. Rename it."
    for name in own["datasets"].keys() & own["shared_datasets"].keys():
        yield f"own.datasets.{name} is also in own.shared_datasets. Remove one."
    for name in own["rivals"].keys() & set(METHODS):
        yield f"own.rivals.{name} has the name of one of the study's methods. Rename it."


def _named(item: Rule) -> Rule:
    """Ask for items under names of the researcher's choice."""

    def check(key: str, values: Any) -> Iterator[str]:
        if not isinstance(values, dict):
            yield f"{key} is {values!r}. Give each entry a name, or write {{}} for none."
            return
        for name, value in values.items():
            plain = isinstance(name, str) and re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,59}", name)
            if not plain or name.lower() in _NOT_NAMES:
                yield (
                    f"{key} has an entry named {name!r}. Start the name with a letter, use only "
                    f"letters, digits and underscores, and avoid {', '.join(_NOT_NAMES)}."
                )
            yield from item(f"{key}.{name}", value)

    return check


def _dataset(key: str, spec: Any) -> Iterator[str]:
    """Ask for the keys that a dataset's task needs."""
    task = spec.get("task") if isinstance(spec, dict) else None
    if task not in TASKS:
        yield from one_of(*TASKS)(f"{key}.task", task)
        return
    roles = {"survival": ("time", "event"), "policy": ("target", "treatment")}
    optional = {"features": listed(TEXT), "drop": listed(TEXT, 0), "read": OPTIONS}
    if task in roles:
        optional["positive"] = SCALAR
    if task == "policy":
        optional |= {"doses": listed(number(), 2), "maximize": FLAG}
    required = dict.fromkeys(("task", "file", *roles.get(task, ("target",))), TEXT)
    yield from section(required, **optional)(key, spec)


def _each(names: Iterable[str], item: Rule) -> Rule:
    return section(dict.fromkeys(names, item))


_SHARES = {"test": _SHARE, "validation": _SHARE, "min_leaf": _LEAF_SHARE}
_POLICY_SHARES = _SHARES | {"rewards": one_of(*REWARDS)}
_SIDE_EXPERIMENT = {"datasets": _COUNT, "max_cells": _COUNT, "splits": _COUNT, "depth": _DEPTH}
_SETTINGS = {
    "schedules": listed(one_of(*SCHEDULES), 0),
    "chain_lengths": listed(whole(1, 100), 0),
    "radii": listed(whole(1, 100), 0),
}
_RUNS = {
    "depths": _each(TASKS, listed(_DEPTH)),
    "starts": _STARTS,
    "start_cells": either(None, _COUNT),
    "min_starts": _STARTS,
    "anneal_effort": _POSITIVE,
    "shown": _each(TASKS, TEXT),
    "settings": section(_SIDE_EXPERIMENT | _SETTINGS),
    "equal_time": section(_SIDE_EXPERIMENT),
}
_PROFILE = section(
    {
        "data": section(
            {"packaged": FLAG} | dict.fromkeys(TASKS, either("all", listed(TEXT))),
            skip_unavailable=FLAG,
        ),
        "splits": section(
            {"count": _COUNT, "max_cells": either(None, _COUNT), "min_rows": whole(10)}
        ),
        "rewards": section({"n_trees": _COUNT, "n_folds": _FOLDS, "nearest_dose": FLAG}),
        "runs": section(_RUNS),
    }
)
_COHORT = dict.fromkeys(("cohort", "time", "event"), TEXT) | {
    "features": listed(TEXT),
    "horizon": _POSITIVE,
}
_SARCOMA = {"min_samples_leaf": _COUNT, "classification_depth": _DEPTH, "survival_depth": _DEPTH}
_GIST = {
    "treatment": TEXT,
    "required_features": listed(TEXT, 0),
    "depths": _each(PROFILES, listed(_DEPTH)),
    "leaf_shares": _each(PROFILES, listed(_LEAF_SHARE)),
}
_CASES = {
    "seed": _SEED,
    "splits": _each(PROFILES, _COUNT),
    "sarcoma": section(_COHORT | _SARCOMA),
    "gist": section(_COHORT | _GIST, validation=either(None, TEXT), treated=either(None, SCALAR)),
}
_N_JOBS = rule("a number of processes, or -1 for one a core", lambda v: type(v) is int and v != 0)
_SHARED = {
    "compute": section({"n_jobs": _N_JOBS, "dask_scheduler": either(None, TEXT)}),
    "own": section(
        {
            "datasets": _named(_dataset),
            "shared_datasets": _named(_dataset),
            "rivals": _named(section({"task": one_of(*TASKS), "class": TEXT}, params=OPTIONS)),
        }
    ),
    "protocol": section(
        {"seed": _SEED}
        | {
            task: section(shares, large=section({"from_rows": _COUNT}, **shares))
            for task, shares in (dict.fromkeys(TASKS, _SHARES) | {"policy": _POLICY_SHARES}).items()
        }
    ),
    "case_studies": section(
        _CASES,
        leaf_limits=_each(PROFILES, listed(either(None, whole(2)))),
        starts=_STARTS,
        anneal_effort=_POSITIVE,
        forest_trees=_COUNT,
        share=FLAG,
    ),
    "warfarin": section(
        {
            "seed": _SEED,
            # Both the training rows and the rest of the 5,919 must hold every dose.
            "training_rows": _each(PROFILES, listed(whole(100, 5800))),
            "splits": _each(PROFILES, _COUNT),
            "forest_trees": _COUNT,
            "anneal_effort": _POSITIVE,
        }
    ),
}
_SPARSE_TREES = section(
    {
        "seed": _SEED,
        "n_folds": _FOLDS,
        "complexity": _SHARE,
        "max_depth": _DEPTH,
        "fourclass": section({"complexity": _COMPLEXITY, "max_depth": _DEPTH, "max_fpr": _SHARE}),
        "scaling": section(
            {
                "rows": listed(whole(10, 6907)),
                "features": listed(whole(1, 20)),
                "time_limit": _POSITIVE,
            }
        ),
    }
)
