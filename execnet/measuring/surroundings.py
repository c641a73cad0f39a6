"""What else went on in the machine during a measurement."""

from ..results.notices import Notices
from ..support import clock, pauses, system
from ..support.units import show_cpus


class Surroundings:
    def __init__(self) -> None:
        self._began, self._ours = clock.now_ns(), clock.cpu_ns() / 1e9
        self._everyones, self._throttled = system.machine_cpu_seconds(), system.throttled_periods()

    def cores_used(self) -> float:
        return (clock.cpu_ns() / 1e9 - self._ours) / max(1e-9, pauses.working_seconds_since(self._began))

    def cores_used_by_others(self) -> float | None:
        """None if the system does not tell, or it is too early to say."""
        now, seconds = system.machine_cpu_seconds(), pauses.working_seconds_since(self._began)
        if now is None or self._everyones is None or seconds < 0.5:  # the kernel counts in hundredths
            return None
        return max(0.0, (now - self._everyones) / seconds - self.cores_used())

    def notices(self) -> Notices:
        found = Notices()
        if system.throttled_periods() > self._throttled:
            found.add(
                "throttled",
                "The CPU was throttled, by a container's quota or by heat. Try fewer threads, or a larger quota.",
            )
        if (others := self.cores_used_by_others() or 0.0) > max(0.3, 0.1 * len(system.allowed_cpus())):
            found.add(
                "busy-machine",
                f"The machine was busy: other work took {others:.1f} CPUs. Stop it, or use 'execnet compare', "
                "which measures both models under the same load.",
            )
        if len(kinds := system.core_kinds()) > 1:
            found.add(
                "mixed-cores",
                f"This machine has fast and slow cores (CPUs {show_cpus(kinds)}), and the system chooses among them. "
                f"To measure on the fast ones only, start the command with: taskset -c {show_cpus(kinds[:1])}",
            )
        return found
