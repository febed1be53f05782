"""A real sweep, seen as a person would see it: in MLflow's UI and in the report."""

import csv
import os
import re
import shutil
import socket
import subprocess
from urllib.parse import urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from sweeps.report.page import render
from tests.report.boards import board_of, curves_of, full_grid
from tests.support import EXAMPLES, SWEEP, runs, sweep, write_grid

TARGET = "<script>alert(1)</script>"
CLASSES = {"Adelie": "=1+1", "Chinstrap": "<img src=x onerror=alert(2)>", "Gentoo": "Gentoo"}
PATIENCE_MS = 60_000
TEXT_SIZES = "all => all.map(t => parseFloat(getComputedStyle(t).fontSize) * t.getScreenCTM().a)"
PLOTTED = "charts => charts.map(chart => chart.data.map(trace => trace.y))"


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if chromium is None:
        (pytest.fail if os.getenv("CI") == "true" else pytest.skip)("chromium is not installed")
    expect.set_options(timeout=PATIENCE_MS)
    flags = [
        "--disable-background-networking",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture(scope="module")
def folder(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("browser")
    with (EXAMPLES / "penguins.csv").open() as source, (folder / "table.csv").open("w") as table:
        header, *rows = csv.reader(source)
        csv.writer(table).writerow([TARGET, "=1+1", *header[2:]])
        csv.writer(table).writerows([CLASSES[row[0]], *row[1:]] for row in rows)
    grid = {"alpha": [0.01, 0.1, 1e9], "hidden": [[], [8]], "epochs": 20, "seed": [0, 1]}
    write_grid(grid, {"path": "table.csv", "target": TARGET}, folder / "grid.yaml")
    return folder


@pytest.fixture(scope="module")
def printed(folder):
    return sweep("run", "grid.yaml", cwd=folder).stdout


@pytest.fixture(scope="module")
def links(folder, printed):
    """The links that `sweep run` printed, moved to a `sweep ui` on a free port."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [*SWEEP, "ui", "--port", str(port)]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert f":{port}" in server.stdout.readline()
            yield re.findall(r"http://\S+", printed.replace(":5000/", f":{port}/"))
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def best_first(folder, printed):
    scored = runs(where="metrics.val_log_loss >= 0", store=folder / "mlflow.db")
    return sorted(scored, key=lambda run: run.data.metrics["val_log_loss"])


@pytest.fixture
def page(browser):
    """A first visit. It must open no dialog and ask no other host for anything."""
    with browser.new_context(viewport={"width": 1400, "height": 900}) as context:
        context.set_default_timeout(PATIENCE_MS)
        page, dialogs, hosts = context.new_page(), [], set()
        page.on("dialog", lambda dialog: (dialogs.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
        yield page
    assert dialogs == []
    assert hosts <= {"127.0.0.1", None}


def test_the_runs_link_leads_to_curves_params_and_weights(page, links, best_first):
    best = best_first[0]
    page.goto(links[0])
    names = page.get_by_role("link", name=re.compile("^alpha="))
    expect(names.first).to_have_text(best.info.run_name)
    expect(page.get_by_text("Loss curves")).to_be_visible()
    charts = page.locator(".js-plotly-plot:has(.scatterlayer .js-line)")
    expect(charts).to_have_count(2)
    for name, traces in zip(("val_loss", "loss"), charts.evaluate_all(PLOTTED), strict=True):
        ends = [trace[-1] for trace in traces if len(trace) == 21]
        # MLflow draws each curve twice: as logged, and as smoothed. Ours must not be smoothed.
        assert ends.count(pytest.approx(best.data.metrics[name])) == 2
    expect(page.get_by_text("Beta", exact=True)).to_be_hidden()  # the assistant's chat panel

    names.first.click()
    for name, value in (("alpha", best.data.params["alpha"]), ("target", TARGET)):
        row = page.get_by_role("row").filter(has=page.get_by_text(name, exact=True))
        expect(row.last).to_contain_text(value)
    expect(page.get_by_text("Evaluation runs")).to_be_hidden()  # still in Model training mode

    page.get_by_role("tab", name="Artifacts").click()
    page.get_by_text("model", exact=True).click()
    expect(page.get_by_text("weights.safetensors").first).to_be_visible()


def test_the_comparison_link_sets_the_top_settings_side_by_side(page, links, best_first):
    page.goto(links[1])
    expect(page.get_by_text(re.compile(r"Comparing \d Runs"))).to_be_visible()
    expect(page.get_by_text(best_first[0].info.run_name).first).to_be_visible()
    expect(page.get_by_text(TARGET).first).to_be_attached()
    expect(page.locator(".js-plotly-plot").get_by_text("val_log_loss")).to_be_visible()


def test_the_report_needs_no_network_and_keeps_text_as_text(page, folder, printed):
    sweep("report", "grid.yaml", "-o", "report.html", cwd=folder)
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.context.set_offline(True)
    page.goto((folder / "report.html").as_uri())

    assert requested == [page.url]
    assert page.locator("h2").all_inner_texts() == [
        "Leaderboard",
        "Loss curves",
        "What matters",
        "Score against each axis",
        "alpha and hidden",
        "The winner's confusion matrix",
        "Precision, recall and calibration",
        "Which columns matter",
    ]
    expect(page.get_by_role("img", name="loss and val_loss against epoch").first).to_be_visible()
    assert page.locator(".heat .diverged").count() == 2
    assert page.locator("script, img").count() == 0
    expect(page.get_by_text(f"predicted {TARGET}")).to_be_visible()
    assert sorted(page.locator(".confusion tbody th").all_inner_texts()) == sorted(CLASSES.values())


def test_the_report_can_be_read_on_a_phone(page):
    axes = {"alpha": np.geomspace(1e-4, 1, 16).tolist(), "hidden": [(), (16,), (32, 16)]}
    points = full_grid(**axes, weight_decay=[1e-5, 1e-4], optimizer=["momentum", "adam"])
    board = board_of(
        points, lambda p, seed, _: 24358 + p["alpha"] - len(p["hidden"]) + seed, seeds=2
    )
    page.set_viewport_size({"width": 390, "height": 800})
    page.set_content(render(board, curves_of(board), None))

    assert page.locator(".heat text").count() > 16
    assert min(page.locator("svg text").evaluate_all(TEXT_SIZES)) >= 10
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    for figure in ("24357", "0.5"):
        box = page.locator(".winner td", has_text=figure).first.bounding_box()
        assert box["x"] + box["width"] < 370
