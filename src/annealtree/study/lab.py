"""Open the notebooks in JupyterLab: `python -m annealtree.study.lab`, which is `make lab`.

Further arguments go to JupyterLab, such as `--no-browser` or `--port=8890`.
"""

import os
import sys
from pathlib import Path
from typing import Any

from jupyter_client.kernelspec import KernelSpecManager

from annealtree.study import copies
from annealtree.study.paths import ROOT


class OwnKernel(KernelSpecManager):
    """With no folder of kernels to search, "python3" is the running interpreter."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.kernel_dirs, self.allowed_kernelspecs, self.ensure_native_kernel = [], set(), True


def strip_input(model: dict[str, Any], path: str, contents_manager: Any, **_: Any) -> None:
    """Save a pipeline's notebook without its outputs, which would make DVC rerun its stage."""
    if model["type"] == "notebook" and copies.is_input(Path(contents_manager.root_dir, path)):
        model["content"] = copies.stripped(model["content"])


def without_news(_: Any, page: dict[str, Any]) -> dict[str, Any]:
    """Leave out the plugin that offers to fetch news and to check for updates."""
    news = "@jupyterlab/apputils-extension:announcements"
    return page | {"disabledExtensions": [*page.get("disabledExtensions", []), news]}


def main() -> None:
    try:
        from jupyterlab.labapp import LabApp
    except ImportError:
        sys.exit('JupyterLab is not installed. Run `make lab`, or `pip install -e ".[lab]"`.')
    # A gateway would run the kernels on another machine.
    os.environ.pop("JUPYTER_GATEWAY_URL", None)
    # So that `!dvc` in a cell, and a terminal, find this environment too.
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    # Options outrank a user's configuration files.
    options = {
        "ServerApp.ip": "127.0.0.1",
        "ServerApp.root_dir": ROOT,
        "ServerApp.kernel_spec_manager_class": "annealtree.study.lab.OwnKernel",
        "MappingKernelManager.default_kernel_name": "python3",
        "ContentsManager.pre_save_hook": "annealtree.study.lab.strip_input",
        "ContentsManager.preferred_dir": "notebooks",
        "LabApp.news_url": None,
        "LabApp.check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
        "LabApp.extension_manager": "readonly",
    }
    given = sys.argv[1:]
    # Jupyter refuses an option that comes twice, so the user's own replaces ours.
    named = {argument.lstrip("-").partition("=")[0].rpartition(".")[2] for argument in given}
    ours = [f"--{k}={v}" for k, v in options.items() if k.partition(".")[2] not in named]
    server = LabApp.initialize_server([*ours, *given])
    server.web_app.settings["page_config_hook"] = without_news
    server.start()


if __name__ == "__main__":
    main()
