"""`make lab`: a server of the test's own, on localhost, among settings that point elsewhere."""

import json
import os
import re
import socket
import subprocess
import sys
import time
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import nbformat
import pytest
from playwright.sync_api import expect, sync_playwright
from programs import chromium

from annealtree.study import copies

CELL = "import sys; print('running in', sys.prefix)"


def one_cell():
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(CELL)])
    return copies.stripped(notebook)


class Lab:
    def __init__(self, root, log):
        self.root = root
        self.url, self.token = re.search(r"(http://\S+)/lab\?token=(\w+)", log).groups()

    def ask(self, path, body=None, token=True):
        headers = {"Authorization": f"token {self.token}"} if token else {}
        data = body and json.dumps(body).encode()
        request = Request(f"{self.url}/{path}", data, headers, method="PUT" if body else "GET")
        with build_opener(ProxyHandler({})).open(request, timeout=60) as answer:
            return json.load(answer)


def is_up(log):
    """The server prints its address a moment before it listens there."""
    found = re.search(r"http://127.0.0.1:(\d+)/lab\?token=\w+\s", log)
    if not found or found[1] == "0":
        return False
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", int(found[1]))) == 0


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    root, home = tmp_path_factory.mktemp("checkout"), tmp_path_factory.mktemp("jupyter")
    (root / "data").mkdir()
    (root / "data" / "classification.toml").touch()  # what marks a checkout
    copies.save(one_cell(), root / "notebooks" / "explore" / "mine.ipynb")
    for name in ("python3", "other"):
        spec = {"argv": ["absent"], "display_name": name, "language": "python"}
        (home / "kernels" / name).mkdir(parents=True)
        (home / "kernels" / name / "kernel.json").write_text(json.dumps(spec))
    settings = {
        "KernelSpecManager": {"kernel_dirs": [str(home / "kernels")]},
        "MappingKernelManager": {"default_kernel_name": "other"},
    }
    (home / "jupyter_server_config.json").write_text(json.dumps(settings))
    environment = {k: v for k, v in os.environ.items() if not k.startswith("JUPYTER")}
    for name in ("JUPYTER_PATH", "JUPYTER_DATA_DIR", "JUPYTER_CONFIG_DIR", "IPYTHONDIR"):
        environment[name] = str(home)
    command = [sys.executable, "-m", "annealtree.study.lab", "--no-browser", "--port=0"]
    command += ["--allow-root"] * (hasattr(os, "geteuid") and os.geteuid() == 0)  # as in CI
    log = home / "log"
    with log.open("wb") as file:
        server = subprocess.Popen(command, cwd=root, env=environment, stdout=file, stderr=file)
    try:
        deadline = time.monotonic() + 120
        while not is_up(log.read_text()):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        yield Lab(root, log.read_text())
    finally:
        server.terminate()
        server.wait(60)


def test_it_listens_on_localhost_and_asks_for_its_token(lab):
    assert lab.url.startswith("http://127.0.0.1:")
    with pytest.raises(HTTPError, match="403") as refused:
        lab.ask("api/contents", token=False)
    refused.value.close()
    assert "notebooks" in [entry["name"] for entry in lab.ask("api/contents")["content"]]


def test_the_only_kernel_is_this_python(lab):
    answer = lab.ask("api/kernelspecs")
    assert [answer["default"]] == list(answer["kernelspecs"]) == ["python3"]
    assert Path(answer["kernelspecs"]["python3"]["spec"]["argv"][0]) == Path(sys.executable)


@pytest.mark.parametrize(
    ("name", "is_input"),
    [("03_runs", True), ("report", True), ("scratch", False), ("explore/01_mine", False)],
)
def test_saving_strips_the_pipelines_notebooks_and_no_other(lab, name, is_input):
    ran = one_cell()
    ran.cells[0].update(execution_count=7, outputs=[nbformat.v4.new_output("stream", text="rows")])
    ran.metadata.language_info.version = "3.11.7"
    lab.ask(f"api/contents/notebooks/{name}.ipynb", {"type": "notebook", "content": ran})
    expected = copies.save(one_cell() if is_input else ran, lab.root / "expected.ipynb")
    assert (lab.root / "notebooks" / f"{name}.ipynb").read_text() == expected.read_text()


def test_a_cell_runs_in_a_browser_that_asks_no_other_host(lab):
    path = chromium()
    flags, asked = ["--disable-gpu", "--disable-quic", "--disable-background-networking"], []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=path, args=flags).new_page()
        page.set_default_timeout(120_000)
        page.on("request", lambda request: asked.append(request.url))
        page.goto(f"{lab.url}/lab/tree/notebooks/explore/mine.ipynb?token={lab.token}")
        page.get_by_text("Python 3 (ipykernel) | Idle").wait_for()
        page.locator(".jp-CodeCell .cm-content").click()
        page.keyboard.press("Shift+Enter")
        output = page.locator(".jp-OutputArea-output")
        expect(output).to_have_text(f"running in {sys.prefix}", timeout=120_000)
        settings = json.loads(page.locator("#jupyter-config-data").text_content())
        assert not page.get_by_text("Jupyter news").count()
    assert settings["news"] == {"disabled": True}
    assert not [url for url in asked if url.startswith("http") and not url.startswith(lab.url)]
