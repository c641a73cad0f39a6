"""What the OpenVINO provider needs beyond being named: its device, and its own number of threads."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from ...support.errors import ModelError, UsageError

PROVIDER = "OpenVINOExecutionProvider"
OTHER_CPUS = " For a CPU that is not Intel's, replace onnxruntime with onnxruntime-openvino."
_THREADS = "INFERENCE_NUM_THREADS"


def device_type(options: Mapping[str, str]) -> str:
    return options.get("device_type") or options.get("device_id") or "CPU"


def devices_of_type(entries: Sequence[Any], wanted: str) -> list[Any]:
    """The plug-in ignores device_type, and runs on the device that it is given."""
    types = [each.ep_metadata.get("ov_device", "") for each in entries]
    if found := [each for each, its in zip(entries, types, strict=True) if wanted in (its, its.partition(".")[0])]:
        return found
    raise ModelError(
        f"{PROVIDER} has no device {wanted} here. Check the device's driver, or choose from: {', '.join(types)}."
    )


def own_threads(options: Mapping[str, str]) -> str | None:
    """The number that the user has given to the provider itself."""
    given = _load_config(options).get("CPU", {}).get(_THREADS, options.get("num_of_threads"))
    return None if given is None else str(given)


def completed(options: Mapping[str, str], threads: int) -> dict[str, str]:
    """It does not read the session's number of threads, and the plug-in ignores num_of_threads."""
    options = {**options, "device_type": device_type(options)}
    if "CPU" not in options["device_type"]:
        return options
    config = _load_config(options)
    config.setdefault("CPU", {})[_THREADS] = own_threads(options) or str(threads)
    others = {key: value for key, value in options.items() if key != "num_of_threads"}
    return others | {"load_config": json.dumps(config)}


def _load_config(options: Mapping[str, str]) -> dict[str, dict[str, Any]]:
    try:
        config = json.loads(options.get("load_config") or "{}")
    except ValueError:
        config = None
    if not isinstance(config, dict) or not all(isinstance(each, dict) for each in config.values()):
        raise UsageError('--provider-option load_config takes JSON by device, such as {"CPU": {"NUM_STREAMS": "2"}}.')
    return config
