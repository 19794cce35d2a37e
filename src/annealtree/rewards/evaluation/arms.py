"""Two arms side by side, as a trial's report has them: in all rows, or in a subgroup."""

from typing import Any

import numpy as np
import pandas as pd

from annealtree.core.intervals import Estimate, Sample
from annealtree.explain.words import cell
from annealtree.rewards.evaluation.evidence import UNKNOWN, Evidence


def risks(evidence: Evidence) -> np.ndarray | None:
    """Restate the rewards as chances of the event, if they are chances at all."""
    outcome = evidence.data.outcome
    if outcome.censored and not outcome.mean_time:
        return 1 - evidence.rewards
    return evidence.rewards if outcome.binary else None


def _ratio(pair: np.ndarray, sample: Sample, events: np.ndarray) -> Estimate:
    """Return the second column's mean over the first's, with an interval on the log scale."""
    means = sample.share @ pair
    if min(means.min(), events.min()) <= 0:
        return UNKNOWN
    ratio = float(means[1] / means[0])
    stretch = float(np.exp(min(sample.margin(sample.share * (pair / means @ [-1, 1])), 700)))
    return Estimate(ratio, ratio / stretch, ratio * stretch)


def _needed_to_treat(effect: Estimate) -> Estimate:
    """Return the rows to treat for one event more or fewer. If none may be, it has no upper end."""
    ends = np.abs([effect.low, effect.high])
    with np.errstate(divide="ignore"):
        needed = 1 / np.array([abs(effect.estimate), ends.max(), ends.min()])
    return Estimate(needed[0], needed[1], np.inf if effect.low <= 0 <= effect.high else needed[2])


def _named(name: str, found: Estimate) -> dict[str, float]:
    return dict(zip((name, f"{name}_low", f"{name}_high"), found, strict=True))


def compare(
    evidence: Evidence, weight: np.ndarray, control: int, treated: int, known: bool = True
) -> dict[str, Any]:
    """Describe two arms in the rows of positive weight. Unless `known`, estimate nothing."""
    outcome, pair, used = evidence.data.outcome, [control, treated], weight > 0

    def by_arm(name: str, values: Any) -> dict[str, Any]:
        return {f"{name}_control": values[0], f"{name}_treated": values[1]}

    record = {"rows": int(used.sum())} | by_arm("rows", evidence.received(used)[pair])
    happened = outcome.event & (outcome.time <= outcome.horizon)
    events = evidence.received(used & (happened if outcome.censored else outcome.value == 1))[pair]
    if outcome.binary or outcome.censored:
        record |= by_arm("events", events)
    means, effect, ratio, chances = UNKNOWN[:2], UNKNOWN, UNKNOWN, risks(evidence)
    if known:
        sample = Sample(weight, evidence.group)
        means, effect = sample.share @ evidence.rewards[:, pair], evidence.effect(weight, *pair)
        if chances is not None:
            ratio = _ratio(chances[:, pair], sample, events)
    record |= by_arm("mean", means) | dict(zip(("effect", "low", "high"), effect, strict=True))
    if chances is not None:
        record |= _named("ratio", ratio) | _named("nnt", _needed_to_treat(effect))
    return record | {"unsupported": evidence.unsupported(weight, *pair)}


def against_control(evidence: Evidence, control: int) -> pd.DataFrame:
    """Compare each arm with the control, in all rows."""
    data, predictions = evidence.data, evidence.predictions
    labels, column = data.treatments.labels, data.assignment.column
    observed = predictions.fitted + predictions.residual  # the outcome, corrected for any censoring
    totals, sizes = (np.bincount(column, data.weight * v, len(labels)) for v in (observed, 1))
    plain = totals / np.where(sizes > 0, sizes, np.nan)
    records = {
        cell(label): {"control": cell(labels[control])}
        | compare(evidence, data.weight, control, k)
        | {"unadjusted": plain[k] - plain[control]}
        for k, label in enumerate(labels)
        if k != control
    }
    return pd.DataFrame(records.values(), pd.Index(list(records), name="treatment"))
