"""Opens what a run prints, as its user would."""

import os
import re
import shlex
import shutil
import socket
import subprocess
from contextlib import contextmanager

import psutil
import pytest
import requests

from tests.cluster.commands import wait_for

METRIC_ROWS = """async () => {
  const grids = [...document.querySelectorAll(".ReactVirtualized__Grid")];
  const rows = {};
  for (let top = 0; top < Math.max(...grids.map(grid => grid.scrollHeight)); top += 200) {
    for (const grid of grids) grid.scrollTop = top;
    await new Promise(done => setTimeout(done, 200));
    grids.forEach((grid, number) => {
      for (const cell of grid.querySelectorAll(".ReactVirtualized__Grid__innerScrollContainer > *"))
        (rows[cell.style.top] ??= {})[`${number} ${cell.style.left}`] = cell.innerText;
    });
  }
  const byPlace = ([a], [b]) => a.localeCompare(b, "en", {numeric: true});
  return Object.values(rows).map(row => Object.entries(row).sort(byPlace).map(([_, text]) => text));
}"""
"""MLflow draws its metrics as placed cells, and only the rows that are scrolled to. The titles have a grid of
their own, which may show other rows than that of the values does."""


@contextmanager
def chromium():
    program = shutil.which("chromium") or pytest.skip("chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as browser:
        yield browser


def compared_in_mlflow(output):
    """Run the printed command, open the printed link, and return the page's tables as {title: cells}.

    The server gets a free port, since another test may have the printed one.
    """
    ((command, link),) = re.findall(r"MLflow: (.*)\n +then open (\S+)\n", output)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    link = link.replace("127.0.0.1:5000", f"127.0.0.1:{port}")
    light = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    command = [*shlex.split(command), f"--port={port}"]
    server = psutil.Popen(command, stdout=subprocess.DEVNULL, env=light)
    try:
        with chromium() as browser:
            wait_for(lambda: _answers(f"http://127.0.0.1:{port}/health"), pause=0.5)
            page = browser.new_page(viewport={"width": 2400, "height": 2000})
            page.goto(link)
            page.get_by_text("Run Name:").or_(page.get_by_text("Error")).first.wait_for(timeout=120_000)
            rows = [row.locator("th, td").all_inner_texts() for row in page.locator("tr").all()]
            rows += page.evaluate(METRIC_ROWS)
            return {
                title.strip(" :"): [cell.strip() for cell in cells] for title, *cells in filter(None, rows)
            }
    finally:
        for process in [*server.children(recursive=True), server]:
            process.kill()


def _answers(address):
    try:
        return requests.get(address).ok
    except requests.ConnectionError:
        return False
