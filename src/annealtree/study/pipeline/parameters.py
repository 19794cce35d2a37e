"""Check params.yaml without reading any data. It is quick enough for every stage to do."""

from collections.abc import Iterable, Iterator
from typing import Any

from annealtree.study.data import catalogue
from annealtree.study.data.catalogue import TASKS
from annealtree.study.pipeline import schema
from annealtree.study.pipeline.schema import choose

# Repeated here, since their homes take seconds to import. A test compares them.
METHODS = ("peer", "local", "thesis", "anneal")
STAND_INS = ("rotterdam", "rotterdam_node_positive", "gbsg")


class ParameterError(ValueError):
    """params.yaml cannot be run as it is. The message lists every fault, with its remedy."""


def refuse(faults: Iterable[str]) -> None:
    """Raise a `ParameterError` if there is any fault."""
    if lines := [f"  - {fault}" for fault in faults]:
        raise ParameterError("\n".join(["Correct params.yaml:", *lines]))


def check_params(params: Any, profile: str) -> None:
    """Refuse any parameter of a profile's pipeline that is missing, unknown or out of range."""
    refuse(schema.faults(params, profile))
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
