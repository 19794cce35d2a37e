"""Code that a job imports but never runs, so that editing it keeps the job's checkpoint.

An entry "!module:name" is a definition that does run: see `fingerprint.imported`. The tests trace
each kind of job, and fail if it calls anything that is listed here.
"""


def _names(*names: str) -> tuple[str, ...]:
    return tuple(
        f"!annealtree.{name[1:]}" if name.startswith("!") else f"annealtree.{name}"
        for name in names
    )


DRAWING = _names(
    "explain",
    *(f"!explain.notes:{name}" for name in ("Note", "joined", "mentions_in")),
    "rewards.estimation.figures",
)
# With a time limit, our annealer may finish with the exact search.
AT_EQUAL_TIME = DRAWING + _names(
    "estimators.horizon",
    *(f"learners.{name}" for name in ("extra_trees", "ridge", "stack", "synthetic", "teachers")),
    "search.nonadditive",
    "search.pairs",
    "!search.pairs.driver:with_pairs",
    "search.steered",
    "!search.steered.skeleton:training_set",
    "!search.steered.skeleton:_rank",
    "!search.steered.space:space_of",
    "search.teaching",
)
BY_ANNEALER = AT_EQUAL_TIME + _names("search.exact")
BY_PUBLISHED = BY_ANNEALER + _names(
    "search.anneal",
    "!search.anneal.track:TreeSpace",
    "!search.anneal.track:ALL_TREES",
)
