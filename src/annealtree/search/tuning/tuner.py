"""Tune a tree whose loss sums over leaves: its columns, teacher, complexity and shrinkage.

Each fold is searched once on the real labels. Pruning those trees gives the held-out loss at every
complexity, and so the noise in the outcome. The rest follows from that noise.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from annealtree.core.cautions import warn
from annealtree.core.checks import is_auto
from annealtree.engine.ranking import take_rows
from annealtree.learners.teachers import StackedTeacher
from annealtree.search import defaults
from annealtree.search.anneal.annealer import anneal
from annealtree.search.folds import held_out_masks, tuning_groups
from annealtree.search.heuristics import search_rows
from annealtree.search.pairs.selection import with_pairs
from annealtree.search.request import Request
from annealtree.search.run import Run
from annealtree.search.settings import AnnealSearch, Tuning
from annealtree.search.small_leaves import NOISY_LEAF, cases_needed, least_leaf, rows_per_case
from annealtree.search.steered.space import space_of
from annealtree.search.teaching import FoldTrees, Guest, Teaching, can_pay, teach
from annealtree.search.training_set import TrainingSet
from annealtree.search.tuning import levels, selection
from annealtree.search.tuning.curves import (
    Curve,
    Fold,
    average,
    blocks_of,
    make_fold,
    pruning_curve,
)
from annealtree.search.tuning.evidence import shows_a_pattern
from annealtree.search.tuning.selection import CHANCE_GAIN, EVIDENCE, ONE_LEAF, Choice

T = TypeVar("T")
_MIN_TUNING_ROWS, _MAX_TUNING_ROWS = 1000, 50_000
# Rows x columns x depth: what the folds can search well, and what they can search at all.
_TUNING_CELLS_PER_SECOND, _MOST_CELLS_PER_SECOND = 2e6, 3e7
_BORROWED = 2000  # imaginary rows a node, at most, from the built-in teacher
_EFFORT = 0.25  # of all folds together
_BRIEF = 0.2  # the share of time or effort for a step that only prepares another


class Trial(NamedTuple):
    """The folds that were searched in time, each one's best few trees, and what those favour."""

    folds: list[Fold]
    trees: list[list[np.ndarray]]
    choice: Choice


def _is_given(teacher: Any) -> bool:
    return teacher is not None and not is_auto(teacher)


class Tuner:
    """The cross-validation of one fit.

    Attributes
    ----------
    rows : TrainingSet
        The rows for the final search. `validate` may set columns aside, and add a teacher's rows.
    sample : TrainingSet
        The real rows that the folds share out: all of them, unless they are very many.
    teacher : estimator or None
        The teacher that `validate` fitted.
    """

    def __init__(
        self, X: np.ndarray, rows: TrainingSet, request: Request, tuning: Tuning, run: Run
    ) -> None:
        self.rows, self.tuning, self.run = rows, tuning, run
        self.teacher: Any = None
        self._teaching: Teaching | None = None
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
        if self.honest:
            self.sample = replace(self.sample, per_case=rows_per_case(self.sample, groups))
        self._adapts = self.honest and isinstance(request.search, AnnealSearch)
        self._tests_levels = self._adapts and levels.has_many_levels(rows.columns)
        # Together the folds' columns are five times the table, so they are kept only at need.
        self._keeps_folds = self._tests_levels or bool(request.pairable)
        self._fold_complexity, self._least_leaf, self._teachers_noise = 0.0, self.n_rows, 1.0

    def _draw(self, X: np.ndarray, request: Request) -> np.ndarray | None:
        """Draw a sample to tune on, or return None if all rows are used."""
        # Under a time limit, the folds get no more rows than they can grow and prune trees on.
        cells = self.run.remaining * _TUNING_CELLS_PER_SECOND
        affordable = cells / (X.shape[1] + 20) / (request.max_depth or 1)
        n_used = int(np.clip(affordable, _MIN_TUNING_ROWS, _MAX_TUNING_ROWS))
        if len(X) <= n_used or self.tuning.holdout is not None or _is_given(request.teacher):
            return None
        return np.sort(np.random.default_rng(request.seed).choice(len(X), n_used, replace=False))

    def _fold(self, k: int) -> Fold:
        n_rows = len(self.X) if self.request.allows_small_leaves else self.n_rows
        fold = make_fold(self.sample, self.held_out[k], self.request.groups, n_rows)
        return fold._replace(rows=self._teaching.fold(k, fold.rows)) if self._teaching else fold

    def paired(self, fold: Fold) -> Fold:
        """Add the columns for any splits on two features."""
        rows, (held,) = with_pairs(fold.rows, self.request, self.run, fold.held_columns)
        return fold._replace(rows=rows, held_columns=held)

    def folds(self) -> Iterator[Fold]:
        """Make the folds one at a time, with the rows of the teacher if there is one."""
        return (self.paired(self._fold(k)) for k in range(len(self.held_out)))

    def each_fold(self, job: Callable[[int], T | None], n_folds: int) -> list[T]:
        """Run a job for each fold's number: side by side, or in turn if they must share time."""
        run = self.run

        def in_turn(k: int) -> T | None:
            with run.share(1 / (n_folds - k)):
                return None if run.stopped else job(k)

        # A lone fold keeps the threads for its own search. So do large ones, which saves memory.
        small = max(len(self.X), self.X.size / 20) < _MAX_TUNING_ROWS
        together = small and n_folds > 1 and run.remaining == np.inf
        done = run.map(in_turn, range(n_folds)) if together else map(in_turn, range(n_folds))
        return [result for result in done if result is not None]

    def validate(self) -> Choice | None:
        """Settle the columns, the leaves' size and the teacher. Return None for lack of time."""
        teacher, run = self.request.teacher, self.run
        self._look_ahead()
        whole = len(self.X) == self.n_rows
        if is_auto(teacher) and self.honest and whole and can_pay(self.rows, run):
            choice = self._with_built_in()
        else:
            if _is_given(teacher):  # it may be far too sure of itself, so its labels get folds
                if self._tests_levels:
                    self._first_look()
                with run.share(1 - _BRIEF):
                    self._learn_from(teacher)
            choice = self._cross_validate()
        # What a teacher can predict is no noise, although the folds' small trees miss it.
        noise = min(choice.noise if choice else 1.0, self._teachers_noise)
        self._settle_leaves(noise)
        return choice._replace(noise=noise) if choice else None

    def _with_built_in(self) -> Choice | None:
        """Blend the folds' own models into the teacher, which then keeps a sharp truth sharp.

        The blend is calibrated on held-out rows, so what a split gains on its labels is about what
        it will gain on new rows. No trees need be grown on those labels to learn that.
        """
        choice, guests = self._first_look()
        self._learn_from(StackedTeacher(), guests)
        if self._teaching is None:
            return choice
        choice = choice or Choice(0.0, self.request.shrinkage or 0.0, evidence=0.0, noise=1.0)
        # A teacher can steady a leaf only so far as it knows more than the folds' own models.
        tuned = len(defaults.shrinkages(self.request, self.rows)) > 1
        borrowed = round(_BORROWED * self._teaching.novelty) if tuned else 0
        return choice._replace(complexity=0.0, shrinkage=choice.shrinkage + borrowed)

    def _learn_from(self, teacher: Any, guests: Sequence[Guest] = ()) -> None:
        """Fit a teacher and add its rows, if there is time."""
        guests = guests if len(guests) == len(self.held_out) else ()
        teaching = teach(teacher, self.X, self.rows, self.held_out, self.request, self.run, guests)
        if teaching is not None:
            self._teaching, self._teachers_noise = teaching, teaching.noise(self.sample.task)
            self.rows, self.teacher = teaching.final(self.rows), teacher

    def _settle_leaves(self, noise: float) -> None:
        if self.request.allows_small_leaves:
            self._set_leaves(cases_needed(noise))

    def _set_leaves(self, n_cases: int) -> None:
        """Let a leaf have fewer cases than this only if it is beyond doubt."""
        per_case, request = self.sample.per_case, self.request
        small = round(per_case * min(n_cases, int((len(self.X) / per_case) ** 0.5)))
        least = min(small, self._least_leaf)
        if request.min_leaves > 1:  # the request's size is one that the fixed splits can meet
            least = min(least, request.min_leaf or 1)
        self.rows = replace(self.rows, min_leaf=least, small_leaf=small, per_case=per_case)
        self.sample = replace(self.sample, min_leaf=least, small_leaf=small)

    def _look_ahead(self) -> None:
        """Grow a quick tree with leaves of any size, to learn of the noise and of small leaves."""
        if not self._adapts:
            return
        rows, request, space = self.sample, self.request, space_of(self.sample)
        problem = rows.problem(request, 0.0)
        if request.allows_small_leaves:
            problem = problem._replace(min_leaf=1)
        with self.run.share(_BRIEF):
            pilot = anneal(problem, self.run, request.seed, 0.0, space=space)[0]
        # Free splits would often put the true ones below false ones, out of pruning's reach.
        row_loss = space.cost(problem, pilot) / problem.scale / len(self.X)
        self._fold_complexity = row_loss * selection.chance_gain(rows.task, self.X.shape[1])
        if request.allows_small_leaves:
            self._least_leaf = least_leaf(rows, pilot)
            self._set_leaves(min(NOISY_LEAF, defaults.auto_leaf(len(self.X) / rows.per_case)))

    def _search(
        self, effort: float, complexity: float, folds: list[Fold] | None = None
    ) -> Trial | None:
        """Search each fold and choose by their pruning curves. Return None if none had time."""
        request, run, n_folds = self.request, self.run, len(folds or self.held_out)
        shrinkages = defaults.shrinkages(request, self.rows)

        def search(k: int) -> tuple[Fold, list[np.ndarray], Curve] | None:
            fold, seed = folds[k] if folds else self.paired(self._fold(k)), request.seed + k + 1
            with run.share(1 - _BRIEF):
                share = effort / len(self.held_out)
                trees = search_rows(fold.rows, request, complexity, run, seed, False, share)
                if run.stopped and len(trees[0]) == 1:
                    return None
            in_time = (tree for tree in trees if tree is trees[0] or not run.stopped)
            curves = [pruning_curve(tree, fold, shrinkages, self.tuning.score) for tree in in_time]
            return fold if self._keeps_folds else fold.without_columns(), trees, average(curves)

        if not (found := self.each_fold(search, n_folds)):
            return None
        searched, best, curves = map(list, zip(*found, strict=True))
        if not self.honest:
            return Trial(searched, best, selection.choose_as_published(curves, shrinkages))
        choice = selection.choose(curves, shrinkages, blocks_of(self.sample.task, searched))
        return Trial(searched, best, choice._replace(complexity=max(choice.complexity, complexity)))

    def _search_real(self, effort: float) -> Trial | None:
        """Search the folds on the real labels.

        Pairs fit noise so freely that their folds are searched again at the chosen complexity.
        """
        trial = self._search(effort, self._fold_complexity)
        if trial is None or not self.honest:
            return trial
        if not any(fold.rows.pairs for fold in trial.folds):
            # A pure interaction that some fold found is hard to find again at a high price.
            self.rows = replace(self.rows, starts=tuple(trees[0] for trees in trial.trees))
            return trial
        again = self._search(_BRIEF * _EFFORT, trial.choice.complexity, trial.folds)
        return again if again and len(again.folds) == len(trial.folds) else trial

    def _try_real_labels(self, effort: float) -> Trial | None:
        """Search the folds, and again without any many-level column that proves useless."""
        if not self._tests_levels:
            return self._search_real(effort)
        with self.run.share(1 / 2):
            trial = self._search_real(effort)
        if trial is None:
            return None
        blocks, best = blocks_of(self.sample.task, trial.folds), [t[0] for t in trial.trees]
        shrinkage, seed = trial.choice.shrinkage, self.request.seed
        useless = levels.useless_columns(trial.folds, best, blocks, shrinkage, seed)
        if self.request.constraints is not None:
            fixed = {split.feature for split in self.request.constraints.fixed.values()}
            useless = [feature for feature in useless if feature not in fixed]
        if not useless:
            return trial
        self.rows = replace(
            self.rows, columns=levels.without(self.rows.columns, useless), starts=()
        )
        self.sample = replace(self.sample, columns=levels.without(self.sample.columns, useless))
        return self._search_real(effort) or trial

    def _cross_validate(self) -> Choice | None:
        """Search the folds in earnest, on the teacher's labels if there is one."""
        trial = self._search(_EFFORT, 0.0) if self._teaching else self._try_real_labels(_EFFORT)
        return trial.choice if trial else None

    def _first_look(self) -> tuple[Choice | None, Sequence[Guest]]:
        """Search the folds briefly on the real labels. Return their trees too, pruned as chosen."""
        self._keeps_folds = True
        with self.run.share(_BRIEF):
            if (trial := self._try_real_labels(_BRIEF * _EFFORT)) is None:
                return None, []
        pruned, (complexity, shrinkage, *_) = [], trial.choice
        for fold, trees in zip(trial.folds, trial.trees, strict=True):
            space, problem = space_of(fold.rows), fold.rows.problem(self.request, complexity)
            pruned.append(FoldTrees(fold.rows, [space.prune(problem, t) for t in trees], shrinkage))
        return trial.choice, pruned

    def has_evidence(self, choice: Choice) -> bool:
        """Say whether the features predict anything."""
        if choice.evidence > EVIDENCE:
            return True
        # Of a fainter pattern, only a teacher can say how much to keep.
        taught = self.teacher is not None
        return taught and shows_a_pattern(self.X, self.sample, self.request, self.run)

    def complexity(self, choice: Choice) -> float:
        """Return the price of a split: what it would gain on noise, and what it must truly gain."""
        if not self.honest:
            return choice.complexity
        if not self.has_evidence(choice):
            return ONE_LEAF
        task, limited = self.rows.task, self.request.max_leaves is not None
        one_leaf = task.leaf_losses(task.stats.sum(axis=0)[None])[0] / (task.scale or 1.0)
        # What a split gains on noise falls in proportion to the rows.
        on_noise = choice.complexity * len(self.X) / self.n_rows
        n_cases = self.n_rows / self.sample.per_case
        least = selection.least_gain(choice.noise, n_cases, limited, task.leaf_cost)
        return on_noise + float(one_leaf) * least


def tune_and_teach(
    X: np.ndarray, rows: TrainingSet, request: Request, run: Run, kind: Callable[..., Tuner] = Tuner
) -> tuple[TrainingSet, Request]:
    """Do all that comes before the final search, and return its rows and its request."""
    if not isinstance(request.complexity, Tuning):
        if request.teacher is None:
            return rows, request
        teaching = teach(request.teacher, X, rows, [], request, run)
        return rows if teaching is None else teaching.final(rows), request
    untuned = replace(request, complexity=0.0, shrinkage=request.shrinkage or 0.0, teacher=None)
    no_split = len(X) < 2 * rows.min_leaf or request.max_depth == 0 or request.max_leaves == 1
    if no_split and not request.slopes:
        return rows, untuned
    least_cells = min(len(X), _MIN_TUNING_ROWS) * X.shape[1] * (request.max_depth or 1)
    tuner = choice = None
    if least_cells <= _MOST_CELLS_PER_SECOND * run.remaining or _is_given(request.teacher):
        tuner = kind(X, rows, request, request.complexity, run)
        choice = tuner.validate()
    if tuner is None or choice is None:
        warn(
            "time_limit left no time to tune the complexity, so a cautious guess was used. "
            "Raise the limit, or give the complexity as a number.",
        )
        rows, teacher = (rows, None) if tuner is None else (tuner.rows, tuner.teacher)
        return rows, replace(
            untuned, complexity=CHANCE_GAIN / len(X), teacher=teacher, min_leaf=rows.min_leaf
        )
    return tuner.rows, replace(
        request,
        complexity=tuner.complexity(choice),
        shrinkage=choice.shrinkage,
        teacher=tuner.teacher,
        min_leaf=tuner.rows.min_leaf,
    )
