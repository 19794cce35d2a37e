"""Run jobs on this machine or a Dask cluster, and keep each one that finishes.

A job carries its data and the notebook's code, and the calling process writes the checkpoints, so
workers need no shared disk. A checkpoint is found by a digest of all that its job can reach, so a
stale one is never read.
"""

import functools
import io
import os
import pickle
import sys
import traceback
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, Self

import cloudpickle
from joblib import Parallel, delayed, parallel_config
from tqdm import tqdm

from annealtree.study.data.splits import Split
from annealtree.study.experiments.fingerprint import digest, fingerprint, is_own, source_digest

# Taken on import, since that is the code which this process goes on running.
_SOURCE = source_digest()
_CELLS_OF_OVERHEAD = 3000
# A job's key, and either its pickled result or why it failed.
_Outcome = tuple[str, bytes, str]


class Job:
    """The call `step(*arguments, **settings)`, to be made later and perhaps on another machine.

    The step may be defined in a notebook. It returns anything that pickle can hold.

    Attributes
    ----------
    labels : dict
        The columns that name the job in a table of results. They do not affect its checkpoint.
    cost : float
        A guess at the work, from the size of any `Split` among the arguments.
    """

    def __init__(self, step: Callable[..., Any], /, *arguments: Any, **settings: Any) -> None:
        self.step, self.arguments, self.settings = step, arguments, settings
        splits = [argument for argument in arguments if isinstance(argument, Split)]
        self.labels: dict[str, Any] = splits[0].labels if splits else {}
        self.cost = _CELLS_OF_OVERHEAD + sum(split.cells for split in splits)

    def named(self, **labels: Any) -> Self:
        """Add some labels to those that a split gives, and return the job."""
        self.labels |= labels
        return self

    def __call__(self) -> Any:
        return self.step(*self.arguments, **self.settings)

    def __str__(self) -> str:
        labels = (f"{name} {value}" for name, value in self.labels.items())
        return ", ".join([getattr(self.step, "__name__", "a step"), *labels])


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
    if source_digest() != _SOURCE:
        raise RuntimeError("annealtree has changed since it was imported. Restart the kernel.")
    checkpoints.mkdir(parents=True, exist_ok=True)
    keys, own_modules = _keys(jobs)
    distinct = dict(zip(keys, jobs, strict=True))
    results = _read_checkpoints(checkpoints, list(distinct))
    # Heavy jobs go first, so that no worker is left alone with one at the end.
    pending = sorted(distinct.keys() - results, key=lambda key: (-distinct[key].cost, key))
    print(f"{label}: {len(results):,} of {len(distinct):,} jobs have a checkpoint", flush=True)
    failures = []
    if pending:
        parcels = {key: _Parcel(distinct[key]) for key in pending}
        scheduler = os.environ.get("ANNEALTREE_DASK_SCHEDULER") or dask_scheduler
        outcomes = _on_cluster(parcels, scheduler) if scheduler else _here(parcels, n_jobs)
        with (
            _sent_whole(own_modules),
            closing(outcomes),
            _progress([distinct[key] for key in pending], label) as bar,
        ):
            for done, (key, result, error) in enumerate(outcomes, 1):
                if error:
                    failures.append(f"{distinct[key]}\n{error}")
                else:
                    _write_checkpoint(checkpoints / f"{key}.pickle", result)
                    results[key] = pickle.loads(result)
                note = f"{done:,} of {len(pending):,} jobs, {len(failures)} failed"
                bar.set_postfix_str(note, refresh=False)
                bar.update(distinct[key].cost)
    if failures:
        raise RuntimeError(
            f"{len(failures)} of {len(distinct)} jobs failed, and the others are kept. "
            f"The first was {failures[0]}"
        )
    return [results[key] for key in keys]


def _keys(jobs: Sequence[Job]) -> tuple[list[str], set[str]]:
    """Digest each job as it is now, and name the researcher's modules that any of them uses."""
    known: dict[int, tuple[str, set[str]]] = {}  # the jobs share most of their parts
    keys = []
    for job in jobs:
        parts = [job.step, *job.arguments, *job.settings.values()]
        known |= {id(part): fingerprint(part) for part in parts if id(part) not in known}
        keys.append(digest([], _SOURCE, *job.settings, *(known[id(p)][0] for p in parts))[:32])
    return keys, {name for _, own in known.values() for name in own}


@contextmanager
def _sent_whole(names: set[str]) -> Iterator[None]:
    """Send these modules' code as it was digested. A worker's own import might be of older code."""
    with ExitStack() as stack:
        for name in names & sys.modules.keys() - {"__main__"}:
            cloudpickle.register_pickle_by_value(sys.modules[name])
            stack.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        yield


class _Packer(cloudpickle.Pickler):
    """Send the researcher's cached functions whole too. cloudpickle would only name them."""

    def reducer_override(self, value: Any) -> Any:
        if hasattr(type(value), "cache_info") and is_own(value.__module__):
            return functools.cache, (value.__wrapped__,)
        return super().reducer_override(value)


class _Parcel:
    """A job that is packed only if it leaves this process, and unpacked only when it runs."""

    def __init__(self, job: Job | bytes) -> None:
        self.job = job

    def __reduce__(self) -> tuple[Any, ...]:
        if isinstance(self.job, bytes):
            return _Parcel, (self.job,)
        _Packer(stream := io.BytesIO()).dump(self.job)
        return _Parcel, (stream.getvalue(),)

    def open(self) -> Job:
        return pickle.loads(self.job) if isinstance(self.job, bytes) else self.job


def _attempt(parcel: _Parcel, key: str, source: str) -> _Outcome:
    if source != _SOURCE:
        return key, b"", "The worker has other code or library versions. Install the same on both."
    try:
        return key, pickle.dumps(parcel.open()()), ""
    except Exception:
        return key, b"", traceback.format_exc()


def _read_checkpoints(folder: Path, keys: list[str]) -> dict[str, Any]:
    results = {}
    for key in keys:
        try:
            results[key] = pickle.loads((folder / f"{key}.pickle").read_bytes())
        except (FileNotFoundError, EOFError, pickle.UnpicklingError):  # a power cut can tear one
            continue
    return results


def _write_checkpoint(path: Path, result: bytes) -> None:
    partial = path.with_suffix(".partial")
    partial.write_bytes(result)
    partial.replace(path)


def _here(parcels: dict[str, _Parcel], n_jobs: int) -> Generator[_Outcome, None, None]:
    with parallel_config("loky", n_jobs=n_jobs, inner_max_num_threads=1):
        parallel = Parallel(return_as="generator_unordered", batch_size=1, max_nbytes=None)
        yield from parallel(delayed(_attempt)(p, key, _SOURCE) for key, p in parcels.items())


def _on_cluster(parcels: dict[str, _Parcel], scheduler: str) -> Generator[_Outcome, None, None]:
    """Use Dask's own client. joblib's works here if one worker is up, and hangs on a lost job."""
    from distributed import Client, KilledWorker, as_completed

    with Client(scheduler) as client:
        if not client.nthreads():
            print("Waiting for the cluster's first worker.", flush=True)
        sent: dict[Any, str] = {}
        unsent, finished = enumerate(parcels), as_completed()
        for _ in parcels:
            # Each job carries its rows, so the scheduler holds only enough to keep workers busy.
            room = 256 + 3 * sum(client.nthreads().values()) - len(sent)
            for rank, key in islice(unsent, max(room, 0)):
                call = _attempt, parcels[key], key, _SOURCE
                future = client.submit(*call, pure=False, priority=-rank)
                sent[future] = key
                finished.add(future)
            key = sent.pop(future := next(finished))
            try:
                yield future.result()
            except KilledWorker:
                yield key, b"", "Its workers kept dying. Give them more memory or time."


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
