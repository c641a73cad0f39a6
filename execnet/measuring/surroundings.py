"""What else went on in the machine during a measurement."""

from ..support import clock, pauses, system


class Surroundings:
    def __init__(self) -> None:
        self._began, self._ours = clock.now_ns(), clock.cpu_ns() / 1e9
        self._everyones, self._throttled = system.machine_cpu_seconds(), system.throttled_periods()

    def cores_used(self) -> float:
        return (clock.cpu_ns() / 1e9 - self._ours) / max(1e-9, pauses.working_seconds_since(self._began))

    def cores_used_by_others(self) -> float:
        now, seconds = system.machine_cpu_seconds(), pauses.working_seconds_since(self._began)
        if now is None or self._everyones is None or seconds < 0.5:  # the kernel counts in hundredths
            return 0.0
        return max(0.0, (now - self._everyones) / seconds - self.cores_used())

    def warnings(self) -> list[str]:
        found = []
        if system.throttled_periods() > self._throttled:
            found.append(
                "The CPU was throttled, by a container's quota or by heat. Try fewer threads, or a larger quota."
            )
        if (others := self.cores_used_by_others()) > max(0.3, 0.1 * len(system.allowed_cpus())):
            found.append(
                f"The machine was busy: other work took {others:.1f} CPUs. Stop it, or use 'execnet compare', "
                "which cancels such noise."
            )
        return found
