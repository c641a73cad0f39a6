"""Models from the Hugging Face hub."""

from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import needs
import pytest
from support import scaling, with_external_data


@pytest.fixture
def hub(monkeypatch):
    """Like the real one, its cache holds links. Gives the revisions that were asked for."""
    with_external_data(scaling(3, name="origin/onnx/m.onnx"))
    revisions = []

    def download(_repository, name, *, revision, local_dir):
        revisions.append(revision)
        target = Path(local_dir or "cache/snapshots/abc123", name).absolute()
        target.parent.mkdir(parents=True, exist_ok=True)
        if local_dir:
            target.write_bytes(Path("origin", name).read_bytes())
        elif not target.exists():
            target.symlink_to(Path("origin", name).absolute())
        return str(target)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(huggingface_hub, "cached_assets_path", lambda *parts: Path("assets", *parts))
    return revisions


def test_a_hub_model_with_external_weights_runs_on_the_oldest_runtime(cli, hub):
    done = cli("run hf:owner/repo@refs%2Fpr%2F1/onnx/m.onnx --fill ones --python", needs.prepared("oldest"))
    assert "[3.0, 3.0, 3.0]" in done.out
    assert hub[0] == "refs/pr/1"
    assert set(hub[1:]) == {"abc123"}, "every other file comes from the same commit"


def test_a_gated_repository_says_to_log_in(cli, monkeypatch):
    class Refused(Exception):
        response = SimpleNamespace(status_code=401)

    def download(*_, **__):
        raise Refused("401 Client Error")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    cli("run hf:owner/repo/m.onnx").refused(2, "hf auth login")
