"""Run the pipeline's stages and notebooks, redraw its figures, or test it."""

import argparse
import sys
from pathlib import Path

import yaml

from annealtree.study.data.catalogue import DatasetUnavailable
from annealtree.study.paths import NOTEBOOKS
from annealtree.study.pipeline import notebooks, stages
from annealtree.study.pipeline.parameters import ParameterError, check_params
from annealtree.study.pipeline.smoke import smoke
from annealtree.study.profile import PROFILES, Profile, read_params


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m annealtree.study", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    check = commands.add_parser("check", help="check params.yaml, with your datasets and rivals")
    check.add_argument("profile", choices=PROFILES, nargs="?", default="quick")
    stage = commands.add_parser("stage", help="run one stage, as DVC does")
    stage.add_argument("name", choices=stages.STAGES)
    stage.add_argument("profile", choices=PROFILES)
    one = commands.add_parser(
        "run",
        help="execute one notebook, straight into results/ and figures/; with the full profile, "
        "that overwrites some committed files and leaves the rest",
    )
    one.add_argument("notebook", choices=sorted(path.stem for path in NOTEBOOKS.glob("*.ipynb")))
    one.add_argument("profile", choices=PROFILES)
    again = commands.add_parser("redraw", help="redraw figures and tables from the saved results")
    again.add_argument("items", nargs="*", help="such as figure_3_2 or table_5_1; by default all")
    again.add_argument("--profile", choices=PROFILES, default="full")
    tiny = commands.add_parser("smoke", help=smoke.__doc__)
    tiny.add_argument("profile", choices=PROFILES, nargs="?", default="quick")
    tiny.add_argument("--keep", type=Path, help="make the copy in this new folder, and keep it")
    return parser


def _run(arguments: argparse.Namespace) -> None:
    if arguments.command == "smoke":
        return smoke(arguments.profile, arguments.keep)
    if arguments.command == "redraw":
        from annealtree.study.pipeline.drawing import redraw

        return redraw(arguments.profile, arguments.items)
    params = read_params()
    check_params(params, arguments.profile)
    if arguments.command == "stage":
        stages.STAGES[arguments.name](stages.working_profile(arguments.profile), params)
    elif arguments.command == "run":
        notebooks.run_notebook(arguments.notebook, Profile(arguments.profile))
    else:
        from annealtree.study.pipeline import dvc_cache
        from annealtree.study.pipeline.inputs import check_inputs

        dvc_cache.move_if_needed()
        check_inputs(params, arguments.profile)
        print(f"params.yaml is ready for the {arguments.profile} profile.")


def main() -> None:
    try:
        _run(_parser().parse_args())
    except (ParameterError, DatasetUnavailable, FileNotFoundError, NotADirectoryError) as error:
        sys.exit(str(error))
    except yaml.YAMLError as error:
        sys.exit(f"params.yaml is not valid YAML. {error}")
    except Exception as error:
        # papermill passes on a notebook's error by name, under a traceback of both processes.
        if getattr(error, "ename", None) != DatasetUnavailable.__name__:
            raise
        sys.exit(error.evalue)  # type: ignore[attr-defined]


if __name__ == "__main__":
    main()
