"""Find the checkout that holds the notebooks, and run one in the running interpreter."""

import os
import sys
import tempfile
from pathlib import Path
from typing import Any


def _find_root() -> Path:
    # The working directory goes first, so that a second clone can borrow the first one's
    # environment without writing into it.
    here = Path.cwd()
    for folder in (here, *here.parents, *Path(__file__).resolve().parents):
        if (folder / "data" / "classification.toml").is_file():
            return folder
    return here


ROOT = _find_root()
_LONGEST_SOCKET_FOLDER = 75  # bytes; a socket's whole path may have 103 on macOS


def execute(notebook: Path, copy: Path, parameters: dict[str, Any], **options: Any) -> None:
    """Execute a notebook, show what it prints, and keep the `copy`. `options` go to papermill."""
    import papermill
    from jupyter_client.kernelspec import KernelSpecManager
    from jupyter_client.manager import AsyncKernelManager

    class OwnKernel(AsyncKernelManager):
        """With no folder of kernels to search, "python3" is the running interpreter."""

        def __init__(self, **settings: Any) -> None:
            if os.name == "posix":  # A private socket keeps the user's data off TCP.
                settings |= {"transport": "ipc", "ip": os.path.join(sockets, "kernel")}
            super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **settings)

    copy.parent.mkdir(parents=True, exist_ok=True)
    too_long = len(os.fsencode(tempfile.gettempdir())) > _LONGEST_SOCKET_FOLDER
    short = "/tmp" if too_long and os.name == "posix" else None
    with tempfile.TemporaryDirectory(dir=short) as sockets:
        papermill.execute_notebook(
            # papermill reads a path as a format string.
            *(str(path).replace("{", "{{").replace("}", "}}") for path in (notebook, copy)),
            parameters,
            kernel_name="python3",
            kernel_manager_class=OwnKernel,
            progress_bar=False,
            stdout_file=sys.stdout,
            **options,
        )
