"""The manual's examples run, and its tables match the code.

Run as a module, this rewrites the table of hyperparameters.
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from gdbase.yamlfile.document import read
from jobs.spec import JobsSpec
from sweeps.cli.commands import app
from sweeps.grid.axes import DEFAULTS, HYPERPARAMETERS
from sweeps.grid.spec import GridSpec, read_grid
from sweeps.planning.settings import show
from sweeps.running.preview import preview
from sweeps.running.sweep import open_sweep
from tests.support import EXAMPLES, ROOT, run_grid

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
TABLE = re.compile(r"(?<=<!-- hyperparameters -->\n).*(?=<!-- end -->)", re.DOTALL)


def hyperparameter_table():
    rows = [
        f"| `{name}` | `{show(DEFAULTS[name])}` | {parameter.help} | {parameter.allowed} |\n"
        for name, parameter in HYPERPARAMETERS.items()
    ]
    return "| Key | Default | Meaning | Values |\n|---|---|---|---|\n" + "".join(rows)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.fixture
def with_the_examples(monkeypatch):
    shutil.copytree(EXAMPLES, ".", dirs_exist_ok=True)
    shutil.copytree(EXAMPLES, "examples")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")


def test_the_table_of_hyperparameters_is_current():
    assert TABLE.search((DOCS / "grid.md").read_text())[0] == hyperparameter_table()


def test_every_command_and_option_is_documented():
    def undocumented(command, text):
        for option in command.params:
            if option.opts[0].startswith("-") and not any(name in text for name in option.opts):
                yield option.opts

    commands, schedule = (DOCS / "commands.md").read_text(), (DOCS / "scheduling.md").read_text()
    for name, command in typer.main.get_command(app).commands.items():
        assert f"## sweep {name}\n" in commands
        assert not [*undocumented(command, commands)]
        for inner in getattr(command, "commands", {}).values():
            assert not [*undocumented(inner, schedule)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_grid_and_jobs_files_in_the_docs_are_valid(page, with_the_examples):
    for text in blocks(page, "yaml"):
        Path("example.yaml").write_text(text)
        document = read("example.yaml")
        if "jobs" in document.data:
            assert document.validate(JobsSpec).jobs
        elif "data" in document.data:
            path = document.validate(GridSpec).data.path
            if path is None or Path(path).exists():
                assert run_grid("example.yaml").best


@pytest.mark.parametrize("name", ["diabetes", "search"])
def test_the_examples_that_no_other_test_runs(name):
    outcome = run_grid(EXAMPLES / f"{name}.yaml")
    assert outcome.best.score < 0.85 * outcome.leaderboard.baseline
    assert outcome.planned <= preview(open_sweep(read_grid(EXAMPLES / f"{name}.yaml")), 1).runs


def test_the_commands_page_runs(with_the_examples):
    subprocess.run(["bash", "-ec", "".join(blocks(DOCS / "commands.md", "sh"))], check=True)
    assert len(Path("predictions.csv").read_text().splitlines()) == 345


@pytest.mark.parametrize(("page", "call"), [("python", "sweeps.run"), ("engine", "gdengine.train")])
def test_the_python_pages_run(page, call, with_the_examples):
    script = "".join(blocks(DOCS / f"{page}.md", "python"))
    assert call in script
    subprocess.run([sys.executable, "-c", script], check=True)


if __name__ == "__main__":
    page = DOCS / "grid.md"
    page.write_text(TABLE.sub(hyperparameter_table(), page.read_text()))
