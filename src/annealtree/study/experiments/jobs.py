"""Run jobs through joblib, on this machine or a Dask cluster, and keep each one that finishes.

Jobs carry their data and return JSON, and the calling process writes the checkpoints, so workers
need no shared disk. A checkpoint is found by a digest of its code, data and settings, so a stale
one is never read.
"""

import hashlib
import json
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from joblib import Parallel, delayed, parallel_config
from tqdm import tqdm

from annealtree.study.data.splits import Split
from annealtree.study.experiments.fingerprint import source_digest


@dataclass(frozen=True, eq=False)
class Job:
    """The call `function(split, **settings)`, which returns something that JSON can hold.

    Attributes
    ----------
    cost : float
        A guess at the work, in any unit. It orders the jobs and weighs the progress bar.
    """

    function: Callable[..., Any]
    split: Split
    settings: dict[str, Any]
    cost: float = 1.0

    @cached_property
    def key(self) -> str:
        """A digest of everything that can change the result: code, data and settings."""
        name = f"{self.function.__module__}.{self.function.__name__}"
        parts = [name, source_digest(), self.split.digest, self.settings]
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]

    def __str__(self) -> str:
        split = self.split
        return f"{self.function.__name__} of {split.dataset}, split {split.number}, {self.settings}"


def run_jobs(
    jobs: Sequence[Job],
    checkpoints: Path,
    label: str = "jobs",
    n_jobs: int = -1,
    dask_scheduler: str | None = None,
) -> list[Any]:
    """Return the jobs' results in order, running only those without a checkpoint, each once.

    A job that fails does not stop the others. It is reported when they are done.
    """
    checkpoints.mkdir(parents=True, exist_ok=True)
    distinct = {job.key: job for job in jobs}
    results = _read_checkpoints(checkpoints, list(distinct))
    # Heavy jobs go first, so that no worker is left alone with one at the end.
    pending = sorted((distinct[key] for key in distinct.keys() - results), key=_heavy_first)
    print(f"{label}: {len(results):,} of {len(distinct):,} jobs have a checkpoint", flush=True)
    failures = []
    if pending:
        with _backend(n_jobs, dask_scheduler), _progress(pending, label) as bar:
            parallel = Parallel(return_as="generator_unordered", batch_size=1, max_nbytes=None)
            calls = (delayed(_attempt)(job, job.key, source_digest()) for job in pending)
            for done, (key, text, error) in enumerate(parallel(calls), 1):
                if error:
                    failures.append(f"{distinct[key]}\n{error}")
                else:
                    _write_checkpoint(checkpoints / f"{key}.json", text)
                    results[key] = json.loads(text)
                note = f"{done:,} of {len(pending):,} jobs, {len(failures)} failed"
                bar.set_postfix_str(note, refresh=False)
                bar.update(distinct[key].cost)
    if failures:
        raise RuntimeError(
            f"{len(failures)} of {len(distinct)} jobs failed, and the others are kept. "
            f"The first was {failures[0]}"
        )
    return [results[job.key] for job in jobs]


def _heavy_first(job: Job) -> tuple[float, str]:
    return -job.cost, job.key


def _attempt(job: Job, key: str, source: str) -> tuple[str, str, str]:
    if source_digest() != source:
        return key, "", "The worker has other code or library versions. Install the same on both."
    try:
        return key, json.dumps(job.function(job.split, **job.settings)), ""
    except Exception:
        return key, "", traceback.format_exc()


def _read_checkpoints(folder: Path, keys: list[str]) -> dict[str, Any]:
    results = {}
    for key in keys:
        try:
            results[key] = json.loads((folder / f"{key}.json").read_bytes())
        except (FileNotFoundError, ValueError):  # a power cut can leave a file incomplete
            continue
    return results


def _write_checkpoint(path: Path, text: str) -> None:
    partial = path.with_suffix(".partial")
    partial.write_text(text, encoding="utf-8")
    partial.replace(path)


@contextmanager
def _backend(n_jobs: int, dask_scheduler: str | None) -> Iterator[None]:
    if dask_scheduler is None:
        with parallel_config("loky", n_jobs=n_jobs, inner_max_num_threads=1):
            yield
        return
    from distributed import Client

    with Client(dask_scheduler) as client:
        client.wait_for_workers(1)
        # joblib sizes its queue once. A long one keeps workers busy that join later.
        with parallel_config("dask", n_jobs=max(256, sum(client.nthreads().values()))):
            yield


def _progress(jobs: list[Job], label: str) -> tqdm:
    # One line an update: papermill passes output on as log lines, which cannot be redrawn.
    return tqdm(
        total=sum(job.cost for job in jobs) * (1 + 1e-9),
        desc=label,
        file=sys.stdout,
        mininterval=10,
        miniters=0,
        smoothing=0,
        bar_format="{l_bar}{bar:20}| {elapsed} spent, about {remaining} left{postfix}\n",
    )
