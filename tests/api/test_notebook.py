"""The example notebook in a real kernel, and what the kernel leaves behind."""

import shutil
import signal
import time

import nbformat
import psutil
import pytest
from jupyter_client.manager import start_new_kernel

from tests.support import EXAMPLES, runs

LONG = """
import sweeps
grid = [{"epochs": 1}, {"epochs": 10**7, "hidden": 64}]
data = {"path": "diabetes.csv", "target": "progression"}
say = lambda progress: progress.done and print("one is done")
sweeps.run({"name": "grid", "data": data, "grid": grid}, on_progress=say)
"""


class Kernel:
    def __init__(self):
        self.manager, self.client = start_new_kernel(startup_timeout=120)
        self.process = psutil.Process(self.manager.provisioner.pid)

    def run(self, code, on_message=lambda message: None):
        """Return the reply's status, and the messages that the code sent."""
        messages = []

        def keep(message):
            messages.append(message)
            on_message(message)

        reply = self.client.execute_interactive(code, output_hook=keep, timeout=180)["content"]
        return reply.get("ename", "ok"), messages

    def leaves_nothing(self, end):
        started = self.process.children(recursive=True)
        assert any("raylet" in process.name() for process in started)
        end()
        deadline = time.monotonic() + 20
        while (left := [*filter(alive, started)]) and time.monotonic() < deadline:
            time.sleep(0.05)
        return not left


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture
def kernel(tmp_path, monkeypatch):
    shutil.copytree(EXAMPLES, ".", dirs_exist_ok=True)
    for name in ("JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"):
        monkeypatch.setenv(name, str(tmp_path / "jupyter"))
    kernel = Kernel()
    yield kernel
    kernel.client.stop_channels()
    if kernel.manager.has_kernel:
        kernel.manager.shutdown_kernel(now=True)


def test_the_notebook_runs_on_one_ray_which_ends_with_the_kernel(kernel):
    shown, raylets = [], set()
    for cell in nbformat.read("tour.ipynb", 4).cells:
        if cell.cell_type == "code":
            status, messages = kernel.run(cell.source)
            assert status == "ok", messages[-2:]
            assert not [m for m in messages if m["content"].get("name") == "stderr"]
            shown += [m["content"]["data"] for m in messages if "data" in m["content"]]
            children = kernel.process.children(recursive=True)
            raylets |= {child.pid for child in children if child.name() == "raylet"}
    pages = "".join(data.get("text/html", "") for data in shown)
    assert "<progress" in pages
    assert "&lt;svg" in pages
    assert sum("image/png" in data for data in shown) == 2
    assert len(raylets) == 1
    claims = (
        "assert delta.best.params['alpha'] == 0.15\n"
        "assert 16 < xor.settings()['converged'].max() < 32\n"
        "assert mass.best.score < mass.leaderboard.baseline / 2"
    )
    assert kernel.run(claims)[0] == "ok"
    assert kernel.leaves_nothing(kernel.manager.shutdown_kernel)


def test_an_interrupt_keeps_finished_runs_and_a_kill_leaves_nothing(kernel):
    interrupted = []

    def interrupt(message):
        if message["msg_type"] == "stream" and not interrupted:
            interrupted.append(kernel.process.send_signal(signal.SIGINT))

    assert kernel.run(LONG, interrupt)[0] == "KeyboardInterrupt"
    assert [run.data.params["epochs"] for run in runs()] == ["1"]
    again = "assert sweeps.run({'data': data, 'grid': {'epochs': [1, 2]}}).trained == 2"
    assert kernel.run(again)[0] == "ok"
    assert kernel.leaves_nothing(kernel.process.kill)
