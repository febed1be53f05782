from pathlib import Path

import pytest

from gdbase.yamlfile.document import read


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Save text or bytes as grid.yaml in the working folder, and read it."""
    monkeypatch.chdir(tmp_path)

    def load(content):
        Path("grid.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
        return read("grid.yaml")

    return load
