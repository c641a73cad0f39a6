"""What the user docs have shown in a release keeps working."""

import inspect
import json
import re
import shutil
import tomllib
from types import SimpleNamespace

import needs
import pytest
from language_models import exported_by_genai
from support import lookup, scaling

import execnet_bench as execnet

FIXTURES = needs.ROOT / "tests/fixtures"
PINNED = {
    section: {key: names.split() for key, names in table.items()}
    for section, table in tomllib.loads((FIXTURES / "public-names.toml").read_text("utf-8")).items()
}
COMMANDS = sorted({command for commands in PINNED["flags"] for command in commands.split()})
# These say what to do with the result, or are another spelling of an argument.
NOT_OPTIONS = """
model-path event-based-profiling init vary no-spinning no-shared-arena no-memory-pattern format json csv trace html
markdown junit bencher github-benchmark github-benchmark-throughput runtime-stats verbose print requirements"""


def flags_of(command):
    return {flag for commands, flags in PINNED["flags"].items() if command in commands.split() for flag in flags}


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_keeps_its_flags(cli, command):
    shown = cli(command, "--help" if command in ("armnn", "record") else "--help-all").out
    assert flags_of(command) - set(re.findall(r"(?<!\S)--?[\w-]+", shown)) == set()


@pytest.mark.parametrize("function", PINNED["keywords"])
def test_a_function_keeps_its_keywords_and_the_long_flags_are_options(function):
    own = set(PINNED["keywords"][function])
    assert own - set(inspect.signature(getattr(execnet, function)).parameters) == set()
    flags = {flag[2:] for flag in flags_of("bench" if function == "measure" else function) if flag[1] == "-"}
    options = {flag.replace("-", "_") for flag in flags - set(NOT_OPTIONS.split())} - own
    assert isinstance(execnet.Settings.of(**dict.fromkeys(options)), execnet.Settings)
    with pytest.raises(execnet.UsageError):
        execnet.Settings.of(never_an_option=None)


def test_objects_keep_their_attributes(cli, request):
    failures = []
    execnet.run(lookup(), fill="5", on_error=failures.append)
    with pytest.raises(execnet.UsageError) as refusal:
        execnet.run("absent.onnx")
    manager = execnet.AsyncCallbackManager()
    with execnet.Threadpool(1) as pool:
        pool.load_working_memories([SimpleNamespace(network_id=0, execute=lambda request: (1, 2, request))])
        pool.schedule(0, "request", execnet.Priority.LOW, manager.get_new_callback())
    with execnet.Pool(scaling()) as model_pool:
        inference = model_pool.submit([1, 2, 3], priority="low", callback=None).result()
    request.getfixturevalue("fake")
    result = execnet.compare(scaling(name="old.onnx"), scaling(name="new.onnx"), min_cosine=0.9)
    objects = {
        "execnet": execnet,
        "Settings": execnet.Settings,
        "Priority": execnet.Priority,
        "Status": execnet.Status,
        "pool": pool,
        "Pool": model_pool,
        "inference": inference,
        "manager": manager,
        "callback": manager.get_notified_callback(),
        "error": refusal.value,
        "failure": failures[0],
        "result": result,
        "run": result.runs[0],
        "summary": result.runs[0].summary,
        "model": result.runs[0].model,
        "check": result.checks[0],
        "comparison": result.comparisons[0],
    }
    pinned = PINNED["attributes"]
    assert [f"{key}.{name}" for key in pinned for name in pinned[key] if not hasattr(objects[key], name)] == []
    assert set(pinned["execnet"]) <= set(execnet.__all__)


def test_json_lines_keep_every_field(cli):
    row = cli("run", scaling(), "--top-k 1 --format jsonl").json
    records = {"row": row, "top": row["top"][0], "failed": cli("run", lookup(), "--fill 5 --format jsonl").json}
    assert [key for kind, keys in PINNED["jsonl"].items() for key in keys if key not in records[kind]] == []


def records_at(value, path):
    """Every record at this path, through any lists on the way."""
    if isinstance(value, list):
        return [record for each in value for record in records_at(each, path)]
    if value is None:
        return []
    return records_at(value.get(path[0]), path[1:]) if path else [value]


def test_new_results_keep_every_field(cli, brief, request):
    shutil.copytree(FIXTURES / "format-1/0.2.0/project", ".", dirs_exist_ok=True)
    shutil.copytree(FIXTURES / "recording-1", ".", dirs_exist_ok=True)
    exported_by_genai(), lookup()
    with open("execnet.toml", "a") as file:
        file.write('[[case]]\nmodel = "models/new.onnx"\nreplaces = false\n')
    real = [
        "run lm --prompt-tokens 3 --new-tokens 2",
        "run m.onnx --fill 5",
        "bench example:stream --feed next_state=state --steps 2 --period 1ms -I 4 --warmup 0 --cold 1",
        "bench slower.onnx --find-rate --require p50<1ns --duration 10ms --warmup 0 --threads 1",
        "profile old/slower.onnx slower.onnx -I 2",
    ]
    scripted = [
        "gate --shard 1/1",
        "compare old/wrong.onnx wrong.onnx --layers",
        "sweep slower.onnx --vary threads=1,2",
        "bench calls -I 32",
        "compare slower.onnx slower.onnx --tolerance 1",
    ]
    results = [cli(command, "--json -").json for command in real]
    request.getfixturevalue("fake")
    results += [cli(command, "--json -").json for command in scripted]
    for path, keys in PINNED["json"].items():
        records = records_at(results, path.split(".")[1:])
        assert records, f"No command gave {path}."
        assert {key for record in records for key in keys if key not in record} == set(), path


def test_the_schema_keeps_every_field():
    schema = json.loads((needs.ROOT / "docs/result.schema.json").read_text("utf-8"))

    def fields(described):
        name = re.search(r'#/\$defs/([^"]+)', json.dumps(described))[1]
        return schema["$defs"][name]["properties"]

    for path, keys in PINNED["json"].items():
        found = fields(schema["$ref"])
        for step in path.split(".")[1:]:
            found = fields(found[step])
        assert set(keys) - set(found) == set(), path
