"""How well a teacher predicts the rows that its folds held out."""

from typing import NamedTuple

import numpy as np

from annealtree.search.teaching import Teaching
from annealtree.search.tuning.curves import describe_blocks, held_part
from annealtree.search.tuning.selection import z_score
from annealtree.tasks.base import Task


class TeacherScores(NamedTuple):
    """A teacher's held-out scores, by the squared error of its labels."""

    evidence: float  # that its labels follow the real ones, in standard errors
    lead: float  # over the folds' trees, or without them over the mean, in standard errors
    noise: float  # the share of the real labels' variance that it misses


def score_teacher(teaching: Teaching, task: Task, groups: np.ndarray | None) -> TeacherScores:
    """Score the teacher of a task's rows. Its standard errors keep each group whole."""
    truth, weight = task.labels()
    mean, parts, sums = weight @ truth / (weight.sum() or 1.0), [], []
    for k, held in enumerate(teaching.held_out):
        rows, (part, block) = np.flatnonzero(held), held_part(task, held, groups)
        real, taught = truth[rows], teaching.labels.folds[k][rows]
        rival = teaching.guest[k][rows] if teaching.guest else mean
        share = weight[rows] / (weight[rows].sum() or 1.0)
        products = (taught - share @ taught) * (real - share @ real)
        terms = products, *((guess - real) ** 2 for guess in (taught, rival, mean))
        sums.append([np.bincount(block, weight[rows] * term.sum(axis=1)) for term in terms])
        parts.append((part, block))
    covariance, own, rivals, of_mean = describe_blocks(task, parts).levelled(np.hstack(sums).T).T
    noise = own.sum() / of_mean.sum() if of_mean.sum() > 0 else 1.0
    return TeacherScores(z_score(covariance), z_score(rivals - own), float(noise))
