"""Small, near-optimal decision trees for classification, regression, survival and policy."""

import sys
from importlib import import_module
from typing import Any

from annealtree._moved import Forwarder

__version__ = "0.3.0"

sys.meta_path.append(Forwarder())

# Each name is imported on first use, so `import annealtree` loads neither numba nor pandas.
_HOMES = {
    "OptimalEffectTree": "estimators.effect",
    "OptimalPolicyTree": "estimators.policy",
    "OptimalRuleList": "estimators.rule_list",
    "OptimalSurvivalTree": "estimators.survival",
    "OptimalTreeClassifier": "estimators.classifier",
    "OptimalTreeRegressor": "estimators.regressor",
    "RewardEstimator": "rewards.estimation.estimator",
    "evaluate_effects": "rewards.evaluation.effects",
    "evaluate_policy": "rewards.evaluation.policy",
    "evaluate_tree": "validation.evaluation",
    "load": "estimators.saving.storage",
    "prognostic_match": "rewards.estimation.matching",
    "rashomon_set": "estimators.rashomon",
    "read_table": "tables.reading",
    "size_path": "validation.size_path",
    "split_stability": "validation.stability",
    "AnnealSearch": "search.settings",
    "ExactSearch": "search.settings",
    "GreedySearch": "search.settings",
    "LocalSearch": "search.settings",
    "ThesisSearch": "search.settings",
    "Tuning": "search.settings",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
