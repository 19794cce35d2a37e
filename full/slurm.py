"""Run a command of the study, with its fits on workers that Slurm starts.

For example: .venv/bin/python full/slurm.py --workers 100 --partition short make full
"""

import argparse
import os
import signal
import subprocess
import sys
from contextlib import suppress

from dask_jobqueue import SLURMCluster

from annealtree.study.paths import ROOT

LOGS = ROOT / "runs" / "slurm"
# Dask's status pages have no password, so they stay on the machine that serves them.
PAGES = "127.0.0.1:0"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--workers", type=int, required=True, help="how many Slurm jobs, of one core each")
    add("--partition", help="as for sbatch")
    add("--account", help="as for sbatch")
    add("--time", default="2:00:00", help="each worker's time limit (default: %(default)s)")
    add("--memory", default="4GB", help="each worker's memory (default: %(default)s)")
    add("--interface", help="the network that the nodes share with this machine, such as ib0")
    add("command", nargs=argparse.REMAINDER, help="what to run here, such as: make full")
    arguments = parser.parse_args()
    if arguments.workers < 1 or not arguments.command:
        parser.error("Give at least one worker, and a command such as: make full")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    # Importing dask-jobqueue makes Ctrl-C exit with 0, which a script would take for success.
    signal.signal(signal.SIGINT, lambda *_: sys.exit(130))
    LOGS.mkdir(parents=True, exist_ok=True)
    with SLURMCluster(
        cores=1,
        queue=arguments.partition,
        account=arguments.account,
        walltime=arguments.time,
        memory=arguments.memory,
        interface=arguments.interface,
        log_directory=str(LOGS),
        # Dask runs any code that it is sent, so it accepts only those who hold this run's key.
        security=True,
        shared_temp_directory=str(LOGS),
        # When many workers reach their time limit together, one fit can be handed to several.
        scheduler_options={"allowed_failures": 10, "dashboard": False, "dashboard_address": PAGES},
        worker_extra_args=["--no-dashboard", "--dashboard-address", PAGES],
    ) as cluster:
        # Dask would only log a request that Slurm refuses, and the command would wait for ever.
        trial = subprocess.run(["sbatch", "--test-only"], input=cluster.job_script(), text=True)
        if trial.returncode:
            return trial.returncode
        environment = os.environ | {
            "ANNEALTREE_DASK_SCHEDULER": cluster.scheduler_address,
            "DASK_DISTRIBUTED__COMM__TLS__CA_FILE": cluster.security.tls_ca_file,
            "DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT": cluster.security.tls_client_cert,
            "DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY": cluster.security.tls_client_key,
        }
        with subprocess.Popen(arguments.command, env=environment) as command:
            while command.poll() is None:
                cluster.scale(arguments.workers)  # which also replaces those that Slurm has ended
                with suppress(subprocess.TimeoutExpired):
                    command.wait(10)
        return command.returncode


if __name__ == "__main__":
    sys.exit(main())
