"""A model of how long rows stay uncensored, given their features.

Follow-up differs in two ways. A site or a year of enrolment has a curve of its own shape, which may
end early; a tree of log-rank tests finds such strata. Frailty or age raises the rate of dropout
smoothly; Cox's model within the strata follows that. Each part must pass a test, so where censoring
does not depend on the features the model is exactly the Kaplan-Meier curve of censoring.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import chdtri

from annealtree.core.follow_up import FollowUp, sum_from

# A smaller chance of staying uncensored would let one row stand for more than 20.
MIN_FOLLOWED = 0.05
_LEVEL = 0.01  # of each search for a split, or for Cox's columns, after Bonferroni's correction
_MIN_ROWS, _MAX_STRATA, _N_CUTS, _MAX_TERMS = 15, 32, 16, 20
_N_PERIODS = 3  # tested apart, so that curves which cross are told apart too
_MAX_LOG_RATIO = 5.0
_BLOCK = 2**14  # cells that are scored at once


class _Steps(NamedTuple):
    """The distinct times of censoring of some rows, and where each row's time at risk falls."""

    time: np.ndarray
    censored: np.ndarray  # the weight censored at each time
    first: np.ndarray  # a row can be censored at time[first:last]
    last: np.ndarray

    @classmethod
    def of(cls, rows: FollowUp, lost: np.ndarray, weight: np.ndarray) -> "_Steps":
        time, place = np.unique(rows.time[lost], return_inverse=True)
        first = np.searchsorted(time, rows.entry, side="right")
        # An event precedes a tied censoring.
        tied = np.isin(rows.time, time) & (lost | ~rows.ended)
        last = np.searchsorted(time, rows.time) + tied
        return cls(time, np.bincount(place, weight[lost], len(time)), first, last)

    def exposed(self, weight: np.ndarray) -> np.ndarray:
        """Return the weight that can be censored at each time."""
        steps = np.arange(1, len(self.time) + 1)
        total = sum_from(self.last, weight, steps) - sum_from(self.first, weight, steps)
        return np.maximum(total, weight.min())

    def accrued(self, hazard: np.ndarray) -> np.ndarray:
        """Sum a hazard over each row's time at risk."""
        total = np.append(0.0, hazard.cumsum())
        return total[self.last] - total[self.first]


def _residuals(
    rows: FollowUp, lost: np.ndarray, weight: np.ndarray, entries: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Return observed less expected censorings, and their variances, by row and period.

    With `entries`, the ranks of the times of entry count as one more period.
    """
    steps = _Steps.of(rows, lost, weight)
    hazard = steps.censored / steps.exposed(weight)
    earlier = steps.censored.cumsum() - steps.censored
    period = np.minimum(_N_PERIODS * earlier // (steps.censored.sum() or 1), _N_PERIODS - 1)
    residual, variance = [], []
    for k in np.unique(period):
        expected = steps.accrued(hazard * (period == k))
        observed = lost & (period[steps.last - 1] == k)
        residual.append(weight * (observed - expected))
        # Midway to the observed count, which keeps the test sound where few are expected.
        variance.append(weight**2 * (observed + expected) / 2)
    if entries:
        rank = np.searchsorted(np.sort(rows.entry), rows.entry).astype(np.float64)
        rank -= np.average(rank, weights=weight)
        residual.append(weight * rank)
        variance.append(weight**2 * np.average(rank**2, weights=weight))
    shape = len(residual), len(weight)
    return np.reshape(residual, shape).T, np.reshape(variance, shape).T


def _best_split(
    X: np.ndarray, rows: FollowUp, lost: np.ndarray, weight: np.ndarray
) -> tuple[int, float] | None:
    """Return the column and the cut that best separate follow-up, if chance cannot explain it."""
    if len(X) < 2 * _MIN_ROWS:
        return None
    residual, variance = _residuals(rows, lost, weight, rows.delayed)
    if not residual.size:
        return None
    both, total = np.hstack([residual, variance]), variance.sum(axis=0)
    places = np.linspace(_MIN_ROWS - 1, len(X) - _MIN_ROWS - 1, _N_CUTS).astype(np.intp)
    best, split, n_tests = 0.0, None, 0
    step, position = max(_BLOCK // len(X), 1), np.arange(1, len(X))
    for start in range(0, X.shape[1], step):
        block = np.ascontiguousarray(X[:, start : start + step].T)
        order = np.argsort(block, axis=1)
        ordered = np.take_along_axis(block, order, axis=1)
        # A cut lies at either end of a run of equal values that holds one of the places.
        rises = np.pad(ordered[:, 1:] > ordered[:, :-1], ((0, 0), (1, 0)), constant_values=True)
        run = rises.cumsum().reshape(rises.shape)
        chosen = np.zeros(run[-1, -1] + 1, dtype=bool)
        chosen[run[:, places]] = True
        held, roomy = chosen[run], (position >= _MIN_ROWS) & (position <= len(X) - _MIN_ROWS)
        column, last = np.nonzero(rises[:, 1:] & (held[:, :-1] | held[:, 1:]) & roomy)
        if not len(last):
            continue
        excess, left = np.hsplit(both.take(order, axis=0).cumsum(axis=1)[column, last], 2)
        spread = left * (total - left) / np.maximum(total, 1e-300)
        score = np.divide(excess**2, spread, out=np.zeros_like(left), where=spread > 1e-9).sum(1)
        n_tests, top = n_tests + len(last), score.argmax()
        if score[top] > best:
            best = score[top]
            split = start + int(column[top]), float(ordered[column[top], last[top]])
    return split if split and best > chdtri(len(total), _LEVEL / n_tests) else None


def _cox_columns(X: np.ndarray, rows: FollowUp, lost: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return the columns with which the rate of censoring rises or falls, by a score test."""
    residual, variance = (part.sum(axis=1) for part in _residuals(rows, lost, weight))
    if not variance.any():
        return np.empty(0, dtype=np.intp)
    centred = X - np.average(X, axis=0, weights=variance)
    spread = variance @ centred**2
    varies = (np.ptp(X, axis=0) > 0) & (spread > 1e-9)
    score = np.divide((residual @ centred) ** 2, spread, out=np.zeros(len(spread)), where=varies)
    best = np.argsort(-score, kind="stable")[:_MAX_TERMS]
    if score[best[0]] < chdtri(1, _LEVEL / len(score)):
        return best[:0]
    return best[score[best] > chdtri(1, 0.05)]  # once some dependence is sure, omitting costs more


def _cox(
    Z: np.ndarray, lost: np.ndarray, weight: np.ndarray, strata: list[tuple[np.ndarray, _Steps]]
) -> np.ndarray:
    """Maximise Breslow's stratified partial likelihood, with a slight ridge."""
    scale = max(float(weight @ lost), 1.0)

    def objective(slopes: np.ndarray) -> tuple[float, np.ndarray]:
        score = (Z @ slopes).clip(-30, 30)
        risk, expected = weight * np.exp(score), np.zeros(len(Z))
        loss = slopes @ slopes / 2 - (weight * lost) @ score
        for members, steps in strata:
            exposed = steps.exposed(risk[members])
            loss += steps.censored @ np.log(exposed)
            expected[members] = risk[members] * steps.accrued(steps.censored / exposed)
        return loss / scale, (slopes + (expected - weight * lost) @ Z) / scale

    start, options = np.zeros(Z.shape[1]), {"maxiter": 30, "gtol": 1e-3}
    return minimize(objective, start, jac=True, method="L-BFGS-B", options=options).x


@dataclass(frozen=True, eq=False)
class CensoringModel:
    """The chance of staying uncensored, for any rows of a design matrix. See `fit_censoring`.

    Attributes
    ----------
    splits : list of (stratum, column, cut)
        In turn, each moves the rows of a stratum whose value is above the cut to a new stratum.
    columns, low, high, slopes : ndarray
        Cox's terms. Each column is clipped to `low..high`, which is then scaled to -2..2.
    baselines : list of (times, cumulative hazards)
        One for each stratum. The hazard is infinite once all its rows are censored.
    """

    splits: list[tuple[int, int, float]]
    columns: np.ndarray
    low: np.ndarray
    high: np.ndarray
    slopes: np.ndarray
    baselines: list[tuple[np.ndarray, np.ndarray]]

    @property
    def used(self) -> list[int]:
        """The columns on which follow-up depends; none if one curve serves all rows."""
        return sorted({column for _, column, _ in self.splits} | set(self.columns.tolist()))

    def strata(self, X: np.ndarray) -> np.ndarray:
        """Return each row's stratum."""
        stratum = np.zeros(len(X), dtype=np.intp)
        for new, (old, column, cut) in enumerate(self.splits, start=1):
            stratum[(stratum == old) & (X[:, column] > cut)] = new
        return stratum

    def before(self, X: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Return each row's chance of staying uncensored until its own time: P(C >= time)."""
        return self.curves(X, times[:, None])[:, 0]

    def curves(self, X: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Return P(C >= t), which may be 0, in shape (n_rows, n_times). Times may differ by row."""
        times = np.broadcast_to(times, (len(X), times.shape[-1]))
        stratum, hazard = self.strata(X), np.empty(times.shape)
        for k, (steps, total) in enumerate(self.baselines):
            hazard[stratum == k] = total[np.searchsorted(steps, times[stratum == k])]
        return np.exp(-hazard * self.ratios(X)[:, None])

    def _terms(self, X: np.ndarray) -> np.ndarray:
        clipped = X[:, self.columns].clip(self.low, self.high)
        return 4 * (clipped - self.low) / (self.high - self.low) - 2

    def ratios(self, X: np.ndarray) -> np.ndarray:
        """Return each row's rate, relative to its stratum's baseline."""
        return np.exp((self._terms(X) @ self.slopes).clip(-_MAX_LOG_RATIO, _MAX_LOG_RATIO))


def _cox_model(
    X: np.ndarray,
    columns: np.ndarray,
    lost: np.ndarray,
    weight: np.ndarray,
    strata: list[tuple[np.ndarray, _Steps]],
) -> CensoringModel:
    """Return a model that has only Cox's terms."""
    low, high = np.quantile(X[:, columns], [0.005, 0.995], axis=0)
    columns, low, high = (part[low < high] for part in (columns, low, high))
    model = CensoringModel([], columns, low, high, np.zeros(len(columns)), [])
    if not len(columns) or not lost.any():
        return model
    return replace(model, slopes=_cox(model._terms(X), lost, weight, strata))


def relative_risks(
    X: np.ndarray, rows: FollowUp, ended: np.ndarray, weight: np.ndarray, columns: list[int]
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's relative rate of some ending, by the same Cox model as for censoring.

    It has these `columns`, and any others that pass the test. A row of weight 0 is only predicted.
    The second result has a column for each independent error of the slopes: how far one standard
    error of it moves each row's log rate.
    """
    kept = weight > 0
    own, rows, ended, weight = X[kept], rows.take(kept), ended[kept], weight[kept]
    weight, steps = weight / weight.mean(), _Steps.of(rows, ended, weight / weight.mean())
    chosen = np.union1d(columns, _cox_columns(own, rows, ended, weight))
    model = _cox_model(own, chosen, ended, weight, [(np.arange(len(own)), steps)])
    ratios, terms = model.ratios(X), model._terms(X)

    risk, residuals = weight * ratios[kept], terms[kept][ended]
    for residual, term in zip(residuals.T, terms[kept].T, strict=True):  # Schoenfeld's
        mean = steps.exposed(risk * (term + 3)) / steps.exposed(risk) - 3  # it sums only weights
        residual -= mean[steps.last[ended] - 1]
    scores = weight[ended, None] * residuals
    parts = scores @ np.linalg.inv(scores.T @ residuals + np.eye(terms.shape[1]))
    variances, directions = np.linalg.eigh(parts.T @ parts)
    return ratios, terms @ (directions * np.sqrt(variances.clip(0)))


def fit_censoring(
    X: np.ndarray, rows: FollowUp, weight: np.ndarray, horizon: float = np.inf
) -> CensoringModel:
    """Model the censoring that comes before the horizon.

    To cross-fit, fit on each training part and predict the rest. The model draws no random numbers.
    With delayed entry the strata also separate the times of entry, and there are no Cox terms.

    Parameters
    ----------
    X : ndarray of shape (n_rows, n_columns)
        Finite, as `Design.transform` gives it.
    rows : FollowUp
    weight : ndarray of shape (n_rows,)
        A row of weight 0 is left out. Rescaling the weights changes nothing.
    horizon : float, optional
    """
    kept = (weight > 0) & (rows.entry < np.minimum(rows.time, horizon))
    X, rows, weight = X[kept], rows.take(kept), weight[kept] / weight[kept].max()
    weight = weight / weight.mean()
    lost = ~rows.known_at(horizon)

    members, splits, k = [np.arange(len(X))], [], 0
    while k < len(members) < _MAX_STRATA:
        own = members[k]
        if split := _best_split(X[own], rows.take(own), lost[own], weight[own]):
            above = X[own, split[0]] > split[1]
            members[k] = own[~above]
            members.append(own[above])
            splits.append((k, *split))
        else:
            k += 1
    strata = [(own, _Steps.of(rows.take(own), lost[own], weight[own])) for own in members]

    columns = np.empty(0, dtype=np.intp) if rows.delayed else _cox_columns(X, rows, lost, weight)
    model = replace(_cox_model(X, columns, lost, weight, strata), splits=splits)

    ratio, baselines = model.ratios(X), []
    for own, steps in strata:
        # Kaplan and Meier's step, as a hazard, for a row of the mean ratio among those at risk.
        exposed = steps.exposed(weight[own])
        staying = steps._replace(last=steps.last - lost[own])
        anyone = staying.last.max() > np.arange(len(steps.time))
        with np.errstate(divide="ignore"):
            step = np.log1p(steps.censored / (staying.exposed(weight[own]) * anyone))
        hazard = step * exposed / steps.exposed((weight * ratio)[own])
        baselines.append((steps.time, np.append(0.0, hazard.cumsum())))
    return replace(model, baselines=baselines)
