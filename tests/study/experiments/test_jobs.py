import multiprocessing
import os
from dataclasses import replace

import pytest
from study_jobs import fit_or_die, logged_sum, make_split, methods

from annealtree.study.experiments import jobs
from annealtree.study.experiments.fingerprint import PACKAGE, modules, source_digest
from annealtree.study.experiments.jobs import Job, run_jobs
from annealtree.study.profile import write_text


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log"


def run_sums(log, splits, **settings):
    """Run a job a split, and return the results and the splits that were really computed."""
    log.write_text("")
    todo = [Job(logged_sum, split, str(log), **settings) for split in splits]
    results = run_jobs(todo, log.with_name("kept"), n_jobs=1)
    return results, [int(number) for number in log.read_text().split()]


def test_jobs_run_once_heaviest_first_and_come_back_in_order(log):
    splits = [make_split(number, n_rows=50 + number) for number in (0, 2, 1, 2)]
    expected = [split.y_train.sum() for split in splits]
    assert run_sums(log, splits) == (expected, [2, 1, 0])
    assert run_sums(log, splits) == (expected, [])


def test_a_change_of_settings_data_or_source_is_never_served_from_a_checkpoint(log, monkeypatch):
    split = make_split()
    run_sums(log, [split])
    assert run_sums(log, [split], power=2) == ([(split.y_train**2).sum()], [0])
    assert run_sums(log, [replace(split, y_train=-split.y_train)]) == ([-split.y_train.sum()], [0])
    assert run_sums(log, [replace(split, min_leaf=1)])[1] == [0]
    monkeypatch.setattr(jobs, "source_digest", lambda *_: "edited")
    with pytest.raises(RuntimeError, match="Restart the kernel"):
        run_sums(log, [split])
    monkeypatch.setattr(jobs, "_SOURCE", "edited")
    assert run_sums(log, [split])[1] == [0]


def test_a_run_resumes_after_a_failure_or_a_torn_checkpoint(log):
    splits = [make_split(number) for number in range(3)]
    log.with_name("broken").touch()
    with pytest.raises(RuntimeError, match=r"(?s)1 of 3 jobs failed.*toy, split 1.*on purpose"):
        run_sums(log, splits)
    log.with_name("broken").unlink()
    assert run_sums(log, splits)[1] == [1]
    next(log.with_name("kept").iterdir()).write_text("")
    assert len(run_sums(log, splits)[1]) == 1


def test_a_kill_loses_no_finished_job(log):
    splits = [make_split(number, n_rows=50 + number) for number in range(4)]
    log.with_name("die").touch()
    process = multiprocessing.get_context("spawn").Process(target=run_sums, args=(log, splits))
    process.start()
    process.join()
    assert process.exitcode < 0
    log.with_name("die").unlink()
    assert run_sums(log, splits) == ([split.y_train.sum() for split in splits], [1, 0])


def test_the_source_digest_covers_every_folder_but_the_presentation(tmp_path):
    def digest():
        return source_digest(tmp_path)

    # One module of each of the package's folders.
    names = {file.parent: file.relative_to(PACKAGE) for file in modules(PACKAGE)}.values()
    for name in names:
        write_text(f"# {name}\n", tmp_path / name)
    assert len(names) > 20
    for name in names:
        before = digest()
        write_text("A = 1\n", tmp_path / name)
        assert (digest() == before) == ("presentation" in name.parts), name
    before = digest()
    for name in ("core/__pycache__/kernel.nbc", "core/.ipynb_checkpoints/tree-checkpoint.py"):
        write_text("", tmp_path / name)
    assert digest() == before


def local_cluster(n_workers, folder, **options):
    return pytest.importorskip("distributed").LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        local_directory=folder,
        silence_logs=50,
        **options,
    )


def test_a_cluster_that_loses_a_worker_gives_the_results_of_one_machine(tmp_path):
    fuse = tmp_path / "fuse"
    of_notebook = methods().fit_and_score, methods().thesis
    todo = [Job(fit_or_die, make_split(number), str(fuse), *of_notebook) for number in range(8)]
    alone = run_jobs(todo, tmp_path / "alone", n_jobs=1)
    fuse.touch()
    with local_cluster(2, tmp_path) as cluster:
        together = run_jobs(todo, tmp_path / "cluster", dask_scheduler=cluster.scheduler_address)
    assert not fuse.exists(), "no worker was killed"
    assert together == alone


def test_a_lone_worker_gets_the_jobs_and_one_that_kills_it_is_reported(tmp_path, monkeypatch):
    with local_cluster(1, tmp_path, scheduler_kwargs={"allowed_failures": 0}) as cluster:
        monkeypatch.setenv("ANNEALTREE_DASK_SCHEDULER", cluster.scheduler_address)
        many = [
            Job(lambda n: (n, os.getpid()), n) for n in range(300)
        ]  # more than are sent at once
        numbers, processes = zip(*run_jobs(many, tmp_path / "kept"), strict=True)
        assert numbers == tuple(range(300))
        assert os.getpid() not in processes
        with pytest.raises(RuntimeError, match="workers kept dying"):
            run_jobs([Job(lambda: os._exit(1))], tmp_path / "kept")
