import pytest

from tests.inputs.loading import load


@pytest.fixture
def read(tmp_path):
    """Saves text or bytes as a file, and reads it with the label `y` and the score `s` unless told otherwise."""

    def read(content, name="log.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return load(tmp_path / name, **{"label": "y", "score": "s", **options})

    return read
