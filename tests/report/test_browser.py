"""A real sweep, seen as a person would see it: in MLflow's UI and in the report."""

import csv
import os
import re
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

import sweeps
from sweeps.planning.settings import show
from sweeps.report.page import render
from tests.report.boards import board_of, curves_of, full_grid
from tests.support import EXAMPLES, sweep, write_grid
from tests.tracking.services import PASSWORD, our_server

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
    grid = {"alpha": [0.01, 1, 1e9], "hidden": [[], [8]], "epochs": 20, "seed": [0, 1]}
    write_grid(grid, {"path": "table.csv", "target": TARGET}, folder / "grid.yaml")
    return folder


@pytest.fixture(scope="module")
def server(folder):
    """One `sweep ui --auth`, on a store that local sweeps write."""
    with our_server(folder, "--auth", MLFLOW_AUTH_ADMIN_PASSWORD=PASSWORD) as server:
        yield server


@pytest.fixture(scope="module")
def outcome(folder):
    return swept(folder, "grid.yaml", register="birds")


@pytest.fixture(scope="module")
def searched(folder):
    """More settings than the UI loads at once."""
    grid = {"alpha": {"from": 1e-4, "to": 0.1, "log": True}, "epochs": 5, "seed": [0, 1]}
    write_grid(grid, file=folder / "search.yaml", search={"method": "random", "trials": 120})
    return swept(folder, "search.yaml")


def swept(folder, grid, **options):
    store = f"sqlite:///{folder}/mlflow.db"
    return sweeps.run(folder / grid, tracking_uri=store, ray=False, **options)


def at(server, link):
    return link.replace("http://127.0.0.1:5000", server.url)


def label(outcome, entry):
    values = entry.setting.values
    return " ".join(f"{name}={show(values[name])}" for name in outcome.leaderboard.axes)


def names(page):
    return page.get_by_role("link", name=re.compile(r"^\d+~?\. "))


def cells(page, column):
    return page.locator(f".ag-row [col-id*='{column}']")


@pytest.fixture(scope="module")
def context(browser):
    login = {"username": "admin", "password": PASSWORD}
    size = {"width": 1400, "height": 900}
    with browser.new_context(viewport=size, http_credentials=login) as context:
        context.set_default_timeout(PATIENCE_MS)
        yield context


@pytest.fixture
def page(context):
    """It must open no dialog and ask no other host for anything."""
    page, dialogs, hosts = context.new_page(), [], set()
    page.on("dialog", lambda dialog: (dialogs.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
    yield page
    if page.url.startswith("http"):
        page.evaluate("localStorage.clear()")  # so that each test is a first visit
    context.set_offline(False)
    for each in context.pages:
        each.close()
    assert dialogs == []
    assert hosts <= {"127.0.0.1", None}


@pytest.mark.parametrize("which", ["outcome", "searched"])
def test_from_the_home_page_the_first_screen_names_the_winner(page, server, which, request):
    outcome = request.getfixturevalue(which)
    winner = label(outcome, outcome.leaderboard.winner)
    page.goto(server.url)
    page.get_by_role("link", name=outcome.experiment, exact=True).first.click()
    expect(page.get_by_text(f"Winner of the last sweep: {winner} (")).to_be_in_viewport()
    expect(page.get_by_role("link", name=f"summary: {winner} (")).to_be_in_viewport()
    expect(names(page).first).to_contain_text(f"1. {winner} (")
    expect(page.get_by_text("Beta", exact=True)).to_be_hidden()  # the assistant's chat panel

    page.goto(server.url + "/" + page.get_by_role("link", name="Report").get_attribute("href"))
    report = page.frame_locator("iframe")
    expect(report.get_by_role("heading", name="Leaderboard")).to_be_visible()
    assert "ERROR" not in server.log.read_text()


def test_the_runs_link_shows_the_leaderboard_and_it_lasts(page, server, outcome):
    entries = outcome.leaderboard.entries
    assert [entry.diverged for entry in entries] == [0, 0, 0, 0, 2, 2]

    def shows_the_leaderboard():
        expect(names(page)).to_contain_text([label(outcome, entry) for entry in entries])
        expect(cells(page, "alpha")).to_have_text(
            [show(e.setting.values["alpha"]) for e in entries]
        )
        scores = cells(page, "val_log_loss").all_inner_texts()[:4]
        assert [*map(float, scores)] == pytest.approx([entry.score for entry in entries[:4]])
        expect(names(page).last).to_contain_text("(diverged)")

    page.goto(at(server, outcome.link))
    shows_the_leaderboard()
    page.reload()
    shows_the_leaderboard()
    names(page).first.click()
    expect(page.get_by_text("Open its runs")).to_be_visible()
    page.go_back()
    shows_the_leaderboard()

    page.goto(at(server, outcome.link) + "&compareRunsMode=CHART")
    page.reload()
    expect(page.get_by_text("Loss curves")).to_be_visible()
    charts = page.locator(".js-plotly-plot:has(.scatterlayer .js-line)")
    expect(charts).to_have_count(2)
    curves = outcome.curves()
    own = curves[curves.run_id.isin([run.run_id for run in entries[0].runs]) & (curves.epoch == 20)]
    for name, traces in zip(("val_loss", "loss"), charts.evaluate_all(PLOTTED), strict=True):
        ends = [trace[-1] for trace in traces if len(trace) == 21]
        # MLflow draws each curve twice: as logged, and as smoothed. Ours must not be smoothed.
        assert ends.count(pytest.approx(own[name].mean())) == 2


def test_a_setting_leads_to_its_runs_and_their_params_and_weights(page, server, outcome):
    winner = outcome.leaderboard.winner
    page.goto(at(server, outcome.link))
    names(page).first.click()
    page.goto(server.url + "/" + page.get_by_text("Open its runs").get_attribute("href"))
    trials = page.get_by_role("link", name=re.compile("^alpha="))
    expect(trials).to_have_count(2)
    hrefs = {each.get_attribute("href").rpartition("/")[2] for each in trials.all()}
    assert hrefs == {run.run_id for run in winner.runs}
    expect(page.get_by_text("2 matching runs")).to_be_visible()

    alpha = re.match(r"alpha=(\S+)", trials.first.inner_text())[1]
    trials.first.click()
    for name, value in (("alpha", alpha), ("target", TARGET)):
        row = page.get_by_role("row").filter(has=page.get_by_text(name, exact=True))
        expect(row.last.get_by_text(value, exact=True)).to_be_attached()
    expect(page.get_by_text("Evaluation runs")).to_be_hidden()  # still in Model training mode

    page.get_by_role("tab", name="Artifacts").click()
    page.get_by_text("model", exact=True).click()
    expect(page.get_by_text("weights.safetensors").first).to_be_visible()


def test_the_comparison_link_tells_the_top_settings_means_apart(page, server, searched):
    page.goto(at(server, searched.comparison_link))
    expect(page.get_by_text("Comparing 5 Runs")).to_be_visible()
    for rank, entry in enumerate(searched.leaderboard.entries[:5], 1):
        expect(page.get_by_text(re.compile(f"^0000000{rank} · "))).to_be_visible()
        expect(page.get_by_text(f". {label(searched, entry)} (").first).to_be_attached()
    expect(page.locator(".js-plotly-plot").get_by_text("val_rmse")).to_be_visible()


def test_a_registered_version_shows_its_signature_and_score(page, server, outcome):
    page.goto(f"{server.url}/#/models/birds/versions/1")
    expect(page.get_by_text("Inputs (7)")).to_be_visible()
    expect(page.get_by_text("Outputs (1)")).to_be_visible()
    page.get_by_text("Tags", exact=True).click()
    expect(page.get_by_text(f"{outcome.best.score:.6g}")).to_be_visible()


def test_the_report_needs_no_network_and_keeps_text_as_text(page, folder, outcome):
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


@pytest.mark.parametrize("example", ["search", "xor"])
def test_each_of_an_examples_curves_can_be_followed(page, example):
    sweep("run", EXAMPLES / f"{example}.yaml", "--no-ray")
    sweep("report", EXAMPLES / f"{example}.yaml")
    page.goto(Path(f"{example}.html").absolute().as_uri())
    panels = page.locator("section", has=page.get_by_role("heading", name="Loss curves"))
    panels = panels.locator("figure").all()
    assert len(panels) == 5  # one each, so that none lies under another
    for panel in panels:
        line, whole = (panel.locator(part).first.bounding_box() for part in ("path.line", "svg"))
        assert line["width"] > 0.7 * whole["width"] > 150


def test_the_leaderboard_has_one_notation(page):
    board = board_of(full_grid(alpha=[0.1, 1.0]), lambda p, seed, _: 23608 + 1500 * seed, seeds=2)
    page.set_content(render(board, curves_of(board), None))
    assert page.locator(".winner td").all_inner_texts()[1:3] == ["24358", "750"]
