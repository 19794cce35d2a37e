"""Tune a tree whose loss sums over leaves: its columns, teacher, complexity and shrinkage.

Each fold is searched once on the real labels and once on a teacher's, at complexity 0. Pruning
those trees gives the held-out loss at every complexity.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from annealtree.core.cautions import warn
from annealtree.core.checks import is_auto
from annealtree.engine.problem import take_rows
from annealtree.engine.pruning import prune
from annealtree.learners.stack import Taught
from annealtree.learners.teachers import StackedTeacher
from annealtree.search import defaults
from annealtree.search.folds import held_out_masks, tuning_groups
from annealtree.search.heuristics import search_rows
from annealtree.search.pairs.selection import with_pairs
from annealtree.search.request import Request
from annealtree.search.run import Run
from annealtree.search.settings import AnnealSearch, Tuning
from annealtree.search.teaching import can_pay, teach
from annealtree.search.training_set import TrainingSet
from annealtree.search.tuning import levels, selection
from annealtree.search.tuning.curves import (
    Fold,
    average,
    blocks_of,
    describe_blocks,
    held_part,
    make_fold,
    pruning_curve,
)
from annealtree.search.tuning.selection import prefers_real_labels

_MIN_TUNING_ROWS, _MAX_TUNING_ROWS = 1000, 50_000
# Rows x columns x depth: what the folds can search well, and what they can search at all.
_TUNING_CELLS_PER_SECOND, _MOST_CELLS_PER_SECOND = 2e6, 3e7
_GUESS = 5.0  # about what a split gains on noise, in rows' losses
# Of all folds together: on the real labels, on a teacher's, and on the real ones beside a teacher.
_REAL_EFFORT, _TAUGHT_EFFORT, _RIVAL_EFFORT = 0.25, 0.5, 0.06
_MOSTLY_NOISE = 0.7  # pruning keeps less than this share of the nodes
_RIVAL_TIME, _TEACHER_TIME = 0.15, 0.85  # each a share of the time that is then left


class Trial(NamedTuple):
    """The folds that were searched in time, each one's best tree, and what those favour."""

    folds: list[Fold]
    trees: list[np.ndarray]
    choice: selection.Choice


def _is_given(teacher: Any) -> bool:
    return teacher is not None and not is_auto(teacher)


class Tuner:
    """The cross-validation of one fit.

    Attributes
    ----------
    rows : TrainingSet
        The rows for the final search. `validate` may set columns aside, and add a teacher's rows.
    teacher : estimator or None
        The teacher that `validate` kept.
    keeps_folds : bool
        Whether a trial's folds keep their columns. Together those are five times the table's size,
        so each fold is otherwise made for its search alone.
    """

    def __init__(
        self, X: np.ndarray, rows: TrainingSet, request: Request, tuning: Tuning, run: Run
    ) -> None:
        self.rows, self.tuning, self.run = rows, tuning, run
        self.teacher: Any = None
        self.n_rows, self.sample, groups = len(X), rows, request.groups
        drawn = self._draw(X, request)
        if drawn is not None:
            X, groups = X[drawn], None if groups is None else groups[drawn]
            columns, task = take_rows(rows.columns, drawn), rows.task.take(drawn)
            self.sample = replace(rows, columns=columns, task=task)
        task, self.honest = self.sample.task, tuning.score == "honest"
        groups = tuning_groups(
            X, rows.columns.categorical, task.observed, groups, tuning, request.min_category_size
        )
        self.X, self.request = X, replace(request, groups=groups)
        self.held_out = held_out_masks(task.strata, groups, tuning, request.seed)
        self.keeps_folds = bool(request.pairable) or self._tests_levels()

    def _draw(self, X: np.ndarray, request: Request) -> np.ndarray | None:
        """Draw a sample to tune on, or return None if all rows are used."""
        # Under a time limit, the folds get no more rows than they can grow and prune trees on.
        cells = self.run.remaining * _TUNING_CELLS_PER_SECOND
        affordable = cells / (X.shape[1] + 20) / (request.max_depth or 1)
        n_used = int(np.clip(affordable, _MIN_TUNING_ROWS, _MAX_TUNING_ROWS))
        if len(X) <= n_used or self.tuning.holdout is not None or _is_given(request.teacher):
            return None
        return np.sort(np.random.default_rng(request.seed).choice(len(X), n_used, replace=False))

    def folds(self) -> Iterator[Fold]:
        """Make the folds of the real rows, one at a time."""
        groups = self.request.groups
        return (make_fold(self.sample, held, groups, self.n_rows) for held in self.held_out)

    def _search(
        self,
        folds: Iterable[Fold],
        effort: float,
        teacher_evidence: float | None = None,
        complexity: float = 0.0,
    ) -> Trial | None:
        """Search each fold and choose by their pruning curves. Return None if none had time."""
        request, run, score = self.request, self.run, self.tuning.score
        searched, best, curves, n_folds = [], [], [], len(self.held_out)
        for k, fold in enumerate(takewhile(lambda _: not run.stopped, folds)):
            shrinkages = defaults.shrinkages(request, fold.rows)
            with run.share(1 / (n_folds - k)):
                rows, (held,) = with_pairs(fold.rows, request, run, fold.held_columns)
                fold = fold._replace(rows=rows, held_columns=held)
                with run.share(0.8):
                    seed, share = request.seed + k + 1, effort / n_folds
                    trees = search_rows(fold.rows, request, complexity, run, seed, False, share)
                    if run.stopped and len(trees[0]) == 1:
                        continue
                in_time = (tree for tree in trees if tree is trees[0] or not run.stopped)
                curves.append(average([pruning_curve(t, fold, shrinkages, score) for t in in_time]))
            searched.append(fold if self.keeps_folds else fold.without_columns())
            best.append(trees[0])
        if not searched:
            return None
        if self.honest:
            blocks = blocks_of(self.sample.task, searched)
            limited = request.max_leaves is not None
            choice = selection.choose(curves, shrinkages, blocks, teacher_evidence, limited)
        else:
            choice = selection.choose_as_published(curves, shrinkages)
        return Trial(searched, best, choice)

    def _search_real(self, effort: float) -> Trial | None:
        """Search the folds on the real labels. With pairs, search again if most splits were noise.

        Pairs fit noise so freely that a large tree often has its true splits below false ones,
        where pruning cannot reach them. A search at the chosen complexity finds them.
        """
        trial = self._search(self.folds(), effort)
        if trial is None or not self.honest or not trial.folds[0].rows.pairs or self.run.stopped:
            return trial
        complexity = trial.choice.complexity
        kept = [
            prune(fold.rows.problem(self.request, complexity), tree)
            for fold, tree in zip(trial.folds, trial.trees, strict=True)
        ]
        mostly_noise = sum(map(len, kept)) < _MOSTLY_NOISE * sum(map(len, trial.trees))
        if not mostly_noise or complexity == selection.ONE_LEAF:
            return trial
        again = self._search(trial.folds, _RIVAL_EFFORT, complexity=complexity)
        return again if again and len(again.folds) == len(trial.folds) else trial

    def _tests_levels(self) -> bool:
        annealed = isinstance(self.request.search, AnnealSearch)
        return self.honest and annealed and levels.has_many_levels(self.rows.columns)

    def _try_real_labels(self, effort: float) -> Trial | None:
        """Search the folds, and again without any many-level column that proves useless."""
        if not self._tests_levels():
            return self._search_real(effort)
        with self.run.share(0.5):
            trial = self._search_real(effort)
        if trial is None:
            return None
        blocks = blocks_of(self.sample.task, trial.folds)
        useless = levels.useless_columns(trial.folds, trial.trees, blocks, self.request.seed)
        if self.request.constraints is not None:
            fixed = {split.feature for split in self.request.constraints.fixed.values()}
            useless = [feature for feature in useless if feature not in fixed]
        if not useless:
            return trial
        self.rows = replace(self.rows, columns=levels.without(self.rows.columns, useless))
        self.sample = replace(self.sample, columns=levels.without(self.sample.columns, useless))
        return self._search_real(effort) or trial

    def validate(self) -> Trial | None:
        """Try the real labels, the teacher's or both, and return the trial that is to count."""
        teacher, run, auto = self.request.teacher, self.run, is_auto(self.request.teacher)
        if auto:
            pays = self.honest and len(self.X) == self.n_rows and can_pay(self.rows, run)
            teacher = StackedTeacher() if pays else None
        if teacher is None:
            return self._try_real_labels(_REAL_EFFORT)
        real = None
        if auto or self._tests_levels():
            with run.share(_RIVAL_TIME):
                real = self._try_real_labels(_RIVAL_EFFORT)
        with run.share(_TEACHER_TIME):
            teaching = teach(teacher, self.X, self.rows, self.held_out, self.request, run)
        if teaching is None:
            return real or self._search(self.folds(), _REAL_EFFORT)
        folds = (
            fold._replace(rows=teaching.fold(k, fold.rows)) for k, fold in enumerate(self.folds())
        )
        taught = self._search(folds, _TAUGHT_EFFORT, self._evidence(teaching.labels))
        if auto and (taught is None or (real and prefers_real_labels(real.choice, taught.choice))):
            return real
        self.rows, self.teacher = teaching.final(self.rows), teacher
        return taught

    def _evidence(self, taught: Taught) -> float:
        """Say how surely a teacher's labels follow the held-out ones, in standard errors."""
        task, covariances = self.sample.task, []
        parts = [held_part(task, held, self.request.groups) for held in self.held_out]
        for (part, block), held, labels in zip(parts, self.held_out, taught.folds, strict=True):
            (truth, weight), labels = part.labels(), labels[np.flatnonzero(held)]
            deviations = [v - weight @ v / (weight.sum() or 1.0) for v in (labels, truth)]
            products = weight * np.prod(deviations, axis=0).sum(axis=1)
            covariances.append(np.bincount(block, products))
        return selection.z_score(describe_blocks(task, parts).levelled(np.concatenate(covariances)))


def tune_and_teach(
    X: np.ndarray, rows: TrainingSet, request: Request, run: Run
) -> tuple[TrainingSet, Request]:
    """Do all that comes before the final search, and return its rows and its request."""
    if not isinstance(request.complexity, Tuning):
        if request.teacher is None:
            return rows, request
        teaching = teach(request.teacher, X, rows, [], request, run)
        return rows if teaching is None else teaching.final(rows), request
    untuned = replace(request, complexity=0.0, shrinkage=request.shrinkage or 0.0, teacher=None)
    if len(X) < 2 * rows.min_leaf or request.max_depth == 0 or request.max_leaves == 1:
        return rows, untuned
    least_cells = min(len(X), _MIN_TUNING_ROWS) * X.shape[1] * (request.max_depth or 1)
    tuner = trial = None
    if least_cells <= _MOST_CELLS_PER_SECOND * run.remaining or _is_given(request.teacher):
        tuner = Tuner(X, rows, request, request.complexity, run)
        trial = tuner.validate()
    if tuner is None or trial is None:
        warn(
            "time_limit left no time to tune the complexity, so a cautious guess was used. "
            "Raise the limit, or give the complexity as a number.",
        )
        rows, teacher = (rows, None) if tuner is None else (tuner.rows, tuner.teacher)
        return rows, replace(untuned, complexity=_GUESS / len(X), teacher=teacher)
    complexity, shrinkage, max_leaves = (
        trial.choice.complexity,
        trial.choice.shrinkage,
        request.max_leaves,
    )
    if complexity < selection.ONE_LEAF:
        # What a useless split gains falls in proportion to the rows.
        complexity *= len(tuner.X) / len(X)
    if trial.choice.readable and isinstance(request.search, AnnealSearch):
        max_leaves = max(selection.READABLE_LEAVES, request.min_leaves)
    return tuner.rows, replace(
        request,
        complexity=complexity,
        shrinkage=shrinkage,
        teacher=tuner.teacher,
        max_leaves=max_leaves,
    )
