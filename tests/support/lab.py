"""Real JupyterLab in Chromium. Tests get it through the `lab` fixture.

notebook = lab.run(["import workbench as wb", "wb.example('digits').show()"])
notebook.output(1).locator("svg").click()
assert notebook.evaluate("1 + 1") == "2"
assert notebook.errors == []
"""

import contextlib
import itertools
import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from pathlib import Path

import nbformat
from playwright.sync_api import Error as PlaywrightError
from playwright.sync_api import expect, sync_playwright

from tests.support.environment import unavailable

TIMEOUT_SECONDS = 180
QUIET_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]
SETTINGS = {
    # Every cell stays in the page, so that a test can find it without scrolling.
    "notebook-extension/tracker": {"windowingMode": "none"},
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
}


class Notebook:
    """An open notebook. `errors` collects the browser's, and `requests` every URL it asked for."""

    def __init__(self, page):
        self.page, self.errors, self.requests = page, [], []
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("console", lambda m: self.errors.append(m.text) if m.type == "error" else None)
        page.on("request", lambda request: self.requests.append(request.url))

    def output(self, cell):
        """The output area of the code cell with that index."""
        return self.page.locator(".jp-CodeCell").nth(cell).locator(".jp-OutputArea")

    def command(self, name, **arguments):
        script = "async ([name, args]) => { await jupyterapp.commands.execute(name, args) }"
        self.page.evaluate(script, [name, arguments])

    def run_all(self):
        self.command("notebook:run-all-cells")
        failures = self.page.locator(".jp-OutputArea [data-mime-type$='.stderr']").all_inner_texts()
        assert not [text for text in failures if "Traceback" in text], failures

    def evaluate(self, code):
        """Run code in the notebook's kernel, and return the repr of its last expression."""
        reply = self.page.evaluate(
            """async code => {
                const kernel = jupyterapp.shell.currentWidget.sessionContext.session.kernel;
                const future = kernel.requestExecute({ code });
                let text = "";
                future.onIOPub = message => {
                    if (message.header.msg_type === "execute_result")
                        text = message.content.data["text/plain"];
                };
                return { ...(await future.done).content, text };
            }""",
            code,
        )
        assert reply["status"] == "ok", f"{reply.get('ename')}: {reply.get('evalue')}"
        return reply["text"]

    def wait_until(self, condition):
        """Wait for a Python expression to be true, as after a click whose message is under way."""
        deadline = time.monotonic() + TIMEOUT_SECONDS / 4
        while self.evaluate(f"bool({condition})") != "True":
            assert time.monotonic() < deadline, f"Never became true: {condition}"
            self.page.wait_for_timeout(100)

    def set_theme(self, theme):
        """'light' or 'dark'."""
        name = f"JupyterLab {theme.title()}"
        self.command("apputils:change-theme", theme=name)
        self.page.wait_for_selector(f"body[data-jp-theme-name='{name}']", state="attached")
        self.page.wait_for_selector("#jupyterlab-splash", state="detached")

    def close(self):
        with contextlib.suppress(PlaywrightError):
            self.page.evaluate("() => jupyterapp.serviceManager.sessions.shutdownAll()")
        self.page.context.close()


class Lab:
    def __init__(self, browser, folder, url, token):
        self.browser, self.folder, self.url, self._token = browser, folder, url, token
        self._numbers = itertools.count()
        self._open = []

    def run(self, source, *, theme="light", width=1400, height=1000):
        """Open a list of code cells, or a copy of a notebook file, and run every cell."""
        name = f"notebook{next(self._numbers)}"
        if isinstance(source, Path):
            content = nbformat.read(source, as_version=4)
        else:
            content = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, source)))
        content.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        nbformat.write(content, self.folder / f"{name}.ipynb")
        page = self.browser.new_context(viewport={"width": width, "height": height}).new_page()
        page.set_default_timeout(TIMEOUT_SECONDS * 1000 / 3)
        notebook = Notebook(page)
        self._open.append(notebook)
        page.goto(f"{self.url}lab/workspaces/{name}/tree/{name}.ipynb?token={self._token}")
        page.wait_for_function(
            "() => window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
            "?.connectionStatus === 'connected'",
            timeout=TIMEOUT_SECONDS * 1000,
        )
        page.evaluate("async () => { await jupyterapp.restored; jupyterapp.shell.collapseLeft() }")
        notebook.set_theme(theme)
        notebook.evaluate("")
        notebook.errors.clear()  # JupyterLab's own start is not under test.
        notebook.run_all()
        return notebook

    def close_notebooks(self):
        while self._open:
            self._open.pop().close()


@contextlib.contextmanager
def running_lab(folder, command=(sys.executable, "-m", "jupyterlab")):
    """A server on a free local port that serves `folder`, and a browser for it."""
    expect.set_options(timeout=TIMEOUT_SECONDS * 1000 / 4)
    with sync_playwright() as playwright:
        browser = _launch(playwright)
        token, home = secrets.token_hex(16), Path(folder, ".jupyter")
        with _server(command, Path(folder), home, token) as url:
            lab = Lab(browser, Path(folder), url, token)
            try:
                yield lab
            finally:
                lab.close_notebooks()
                browser.close()


def _launch(playwright):
    names = ("chromium", "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, names)), None)
    try:
        return playwright.chromium.launch(executable_path=path, args=QUIET_FLAGS)
    except PlaywrightError as error:
        return unavailable(f"No Chromium. Try `playwright install chromium`. ({error.message:.80})")


@contextlib.contextmanager
def _server(command, folder, home, token):
    for plugin, values in SETTINGS.items():
        path = home / "lab/user-settings/@jupyterlab" / f"{plugin}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    places = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    environment = {**os.environ, **dict.fromkeys(places, str(home)), "JUPYTER_TOKEN": token}
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port=0",
        "--expose-app-in-browser",
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    with (home / "log").open("w") as log:
        server = subprocess.Popen(
            [*command, *options], cwd=folder, env=environment, stdout=log, stderr=log
        )
    try:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not (found := [p for p in home.glob("jpserver-*.json") if p.stat().st_size]):
            assert server.poll() is None, (home / "log").read_text()
            assert time.monotonic() < deadline, "JupyterLab did not start."
            time.sleep(0.2)
        yield json.loads(found[0].read_text())["url"]
    finally:
        server.terminate()
        server.wait()
