"""Models from the Hugging Face hub. The real client talks to a small hub on this machine."""

import hashlib
import json
import logging
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import unquote

import huggingface_hub
import language_models
import needs
import pytest
from huggingface_hub import constants
from stateful_decoders import encoder_decoder
from support import scaling, with_external_data

from execnet_bench.sources.locate import locate, locate_data, short_name

COMMIT = "abc123".ljust(40, "0")
THREES = "[3.0, 3.0, 3.0]"


class Hub(BaseHTTPRequestHandler):
    """Serves the folder origin/ as owner/repo."""

    def do_GET(self):
        is_listing, origin = self.path.startswith("/api/"), self.server.origin
        _, found, rest = self.path.partition("?")[0].partition(
            "owner/repo/tree/" if is_listing else "owner/repo/resolve/"
        )
        revision, _, name = map(unquote, rest.partition("/"))
        if not found:
            return self.answer(401, error="RepoNotFound")
        self.server.revisions.append(revision)
        if revision not in ("main", "refs/pr/1", COMMIT):
            return self.answer(404, error="RevisionNotFound")
        if is_listing:
            names = [each.relative_to(origin).as_posix() for each in origin.rglob("*") if each.is_file()]
            entries = [{"type": "file", "path": each, "size": 1, "oid": COMMIT} for each in names]
            return self.answer(200, json.dumps(entries).encode())
        if name in self.server.failing:
            return self.answer(503)
        if not (origin / name).is_file():
            return self.answer(404, error="EntryNotFound")
        return self.answer(200, (origin / name).read_bytes())

    do_HEAD = do_GET

    def answer(self, status, body=b"", error=""):
        self.send_response(status)
        headers = {"X-Repo-Commit": COMMIT, "ETag": hashlib.sha1(body).hexdigest(), "X-Error-Code": error}
        for key, value in (headers | {"Content-Length": str(len(body))}).items():
            self.send_header(key, value)
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch):
    with_external_data(scaling(3, name="origin/onnx/m.onnx"))
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.origin, server.revisions, server.failing = Path("origin").absolute(), [], set()
    address = f"http://127.0.0.1:{server.server_port}"
    for name, value in {
        "ENDPOINT": address,
        "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HUB_CACHE": str(Path("cache").absolute()),
        "HF_ASSETS_CACHE": str(Path("assets").absolute()),
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
    }.items():
        monkeypatch.setattr(constants, name, value)
    monkeypatch.setattr("huggingface_hub.utils._cache_assets.HF_ASSETS_CACHE", constants.HF_ASSETS_CACHE, raising=False)
    monkeypatch.setattr("huggingface_hub.utils._http.time", SimpleNamespace(sleep=lambda _: None))
    monkeypatch.setattr(logging.getLogger("huggingface_hub"), "handlers", [])  # they hold an earlier test's stderr
    server.go_offline = lambda: monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def test_a_hub_model_with_external_weights_runs_on_the_oldest_runtime(cli, hub):
    done = cli("run hf:owner/repo@refs%2Fpr%2F1/onnx/m.onnx --fill ones --python", needs.prepared("oldest"))
    assert THREES in done.out
    assert hub.revisions[0] == "refs/pr/1"
    assert hub.revisions[-1] == COMMIT, "every other file comes from the same commit"


@pytest.mark.parametrize(
    "name", ["//owner/repo/onnx/m.onnx", "//owner/repo@refs/pr/1", "owner/repo", "owner/repo/onnx", "owner/repo/**/m.*"]
)
def test_a_repository_a_folder_or_a_pattern_stands_for_its_one_model(cli, hub, name):
    assert THREES in cli(f"run hf:{name} --fill ones").out
    assert cli(f"run hf:{name} --json -").json["runs"][0]["model"]["source"] == f"hf:{name}"


def test_several_models_are_listed(cli, hub):
    scaling(name="origin/onnx/int8.onnx")
    cli("run hf:owner/repo").refused(2, "onnx/int8.onnx, onnx/m.onnx", "hf:owner/repo/onnx/int8.onnx")
    assert locate("hf:owner/repo/*int8*").name == "int8.onnx"
    assert short_name("hf:owner/repo-v1.0") == "repo-v1.0"


@pytest.mark.parametrize("name", ["onnx/m.onnx", "plain.onnx"])
def test_the_configuration_and_the_tokenizer_come_too(hub, name):
    scaling(name="origin/plain.onnx")
    for each in ("tokenizer.json", "config.json"):
        Path("origin", each).write_text("{}")
    root = locate(f"hf:owner/repo/{name}").parents[name.count("/")]
    assert {each.name for each in root.glob("*.json")} == {"tokenizer.json", "config.json"}


def test_an_encoder_decoder_is_fetched_in_one_precision(hub, cli):
    shutil.rmtree("origin/onnx")
    encoder_decoder("origin/onnx", "split"), encoder_decoder("origin/onnx", precision="_q4")
    names = sorted(path.name for path in locate("hf:owner/repo").rglob("*.onnx"))
    assert names == ["decoder_model.onnx", "decoder_with_past_model.onnx", "encoder_model.onnx"]
    done = cli("run hf:owner/repo/onnx/decoder_model_merged_q4.onnx --with-encoder --threads 1")
    assert "encoder_model_q4.onnx" in done.out
    done = cli("bench hf:owner/repo/onnx/*_q4.onnx --require encoder<1h -I 1 --threads 1")
    assert (done.code, "encoder_model_q4.onnx" in done.out) == (0, True)
    cli("run hf:owner/repo --fill ones").refused(2, "--fill does not apply")


def test_a_language_models_folder_is_one_model(hub):
    Path("origin/onnx/genai_config.json").write_text('{"model": {"decoder": {"filename": "m.onnx"}}}')
    for name in ("hf:owner/repo", "hf:owner/repo/onnx/"):
        assert {each.name for each in locate(name).iterdir()} == {"genai_config.json", "m.onnx", "weights.bin"}


def test_a_folder_of_data_holds_only_what_was_named(cli, hub):
    Path("origin/data").mkdir()
    for name in ("1.txt", "2.txt", "3.csv"):
        Path("origin/data", name).write_text("1 1 1")
    assert len(list(locate_data("hf:owner/repo/data").iterdir())) == 3
    assert {each.name for each in locate_data("hf:owner/repo/data/*.txt").iterdir()} == {"1.txt", "2.txt"}
    assert cli("run hf:owner/repo -d hf:owner/repo/data/*.txt --json -").json["runs"][0]["input_sets"] == 2


def test_a_configuration_that_the_hub_fails_to_give_is_not_taken_as_absent(cli, hub):
    hub.failing.add("preprocessor_config.json")
    cli("run hf:owner/repo/onnx/m.onnx").refused(2, "503 for preprocessor_config.json")


def test_what_was_fetched_once_needs_no_hub(cli, hub):
    locate("hf:owner/repo")
    hub.failing = {"onnx/m.onnx", "onnx/weights.bin", "config.json"}
    assert THREES in cli("run hf:owner/repo/onnx/m.onnx --fill ones").out
    hub.go_offline()
    assert THREES in cli("run hf:owner/repo --fill ones").out


def test_offline_the_weights_come_from_the_hubs_own_cache(cli, hub):
    for name in ("onnx/m.onnx", "onnx/weights.bin"):
        huggingface_hub.hf_hub_download("owner/repo", name)
    hub.go_offline()
    shutil.rmtree("origin")
    assert THREES in cli("run hf:owner/repo/onnx/m.onnx --fill ones").out
    cli("run hf:owner/repo/other.onnx").refused(2, "lacks other.onnx", "HF_HUB_OFFLINE")


@pytest.mark.parametrize(
    ("name", "phrase"),
    [
        ("owner/repo@v9/onnx/m.onnx", "no revision 'v9'"),
        ("owner/repo@v9", "no revision 'v9'"),
        ("owner/repo/m.onnx", "Did you mean 'onnx/m.onnx'?"),
        ("owner/repo/*.bin", "holds no model"),
        ("owner/gated/m.onnx", "hf auth login"),
        ("owner", "names no repository"),
    ],
)
def test_a_wrong_name_is_told_its_cause(cli, hub, name, phrase):
    cli(f"run hf:{name}").refused(2, phrase)


@pytest.mark.parametrize("name", ["lm", "lm/model.onnx --new-tokens 3"])
def test_a_language_model_from_the_hub_takes_a_prompt(cli, hub, name):
    shutil.move(language_models.exported_by_genai(), "origin/lm")
    words = {"type": "WordLevel", "vocab": {"hello": 1}, "unk_token": "hello"}
    Path("origin/lm/tokenizer.json").write_text(json.dumps({"version": "1.0", "added_tokens": [], "model": words}))
    assert cli(f"run hf:owner/repo/{name} --prompt hello").code == 0
