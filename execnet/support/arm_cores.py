"""The names of Arm cores. Linux gives only the numbers of their implementer and part."""

import re
from collections import Counter

_IMPLEMENTERS = {
    0x41: "Arm",
    0x42: "Broadcom",
    0x43: "Cavium",
    0x46: "Fujitsu",
    0x48: "HiSilicon",
    0x4E: "NVIDIA",
    0x51: "Qualcomm",
    0x53: "Samsung",
    0x61: "Apple",
    0x6D: "Microsoft",
    0xC0: "Ampere",
}
_ARM_PARTS = {
    0xD03: "Cortex-A53",
    0xD04: "Cortex-A35",
    0xD05: "Cortex-A55",
    0xD07: "Cortex-A57",
    0xD08: "Cortex-A72",
    0xD09: "Cortex-A73",
    0xD0A: "Cortex-A75",
    0xD0B: "Cortex-A76",
    0xD0C: "Neoverse-N1",
    0xD0D: "Cortex-A77",
    0xD40: "Neoverse-V1",
    0xD41: "Cortex-A78",
    0xD42: "Cortex-A78AE",
    0xD44: "Cortex-X1",
    0xD46: "Cortex-A510",
    0xD47: "Cortex-A710",
    0xD48: "Cortex-X2",
    0xD49: "Neoverse-N2",
    0xD4F: "Neoverse-V2",
}


def core_names(cpuinfo: str) -> dict[int, str]:
    """By the number of the CPU. Empty if this is not Arm's /proc/cpuinfo."""
    if "CPU part" not in cpuinfo:
        return {}
    pattern = r"^processor\s*: (\d+).*?^CPU implementer\s*: (0x\w+).*?^CPU part\s*: (0x\w+)"
    entries = re.findall(pattern, cpuinfo, re.M | re.S)
    return {int(cpu): _name(int(implementer, 16), int(part, 16)) for cpu, implementer, part in entries}


def describe_cores(cpuinfo: str) -> str | None:
    """One name, or the count and name of each kind if the cores differ."""
    counts = Counter(core_names(cpuinfo).values())
    if len(counts) > 1:
        return " + ".join(f"{count} x {name}" for name, count in counts.items())
    return next(iter(counts), None)


def _name(implementer: int, part: int) -> str:
    maker = _IMPLEMENTERS.get(implementer, f"implementer {implementer:#04x}")
    if maker == "Arm" and part in _ARM_PARTS:
        return f"Arm {_ARM_PARTS[part]}"
    return f"{maker} part {part:#05x}"
