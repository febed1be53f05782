import json
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.jobs.support import Project


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    project.script({"score": 1.0})
    project.write()
    return project


@pytest.fixture
def start():
    """Start processes that are stopped when the test ends."""
    started = []

    def start(*command, **options):
        started.append(subprocess.Popen(command, **options))
        return started[-1]

    yield start
    for process in started:
        process.terminate()
        process.communicate()


@pytest.fixture
def hook(monkeypatch):
    """A web hook on loopback. It keeps what it gets, and answers with `status`, or trickles."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            while server.status is None:
                self.wfile.write(b"H")
                time.sleep(0.05)
            self.send_response(server.status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.status = [], 204
        server.url = f"http://127.0.0.1:{server.server_port}/hooks/s3cret"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.status = 204
        server.shutdown()
