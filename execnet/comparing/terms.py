"""What the caller of a comparison decides, beyond the two sides' options."""

from dataclasses import dataclass
from typing import Any

from ..measuring.sampling import Sample
from ..results.records import Acceptance
from ..stats.sequential import ALPHA


@dataclass(frozen=True)
class Terms:
    alpha: float = ALPHA
    """Its share of the chance of a false alarm."""
    accepted: tuple[Acceptance, ...] = ()
    least_seconds: float = 0.0
    """For so long, rounds go on even after the verdict is in."""
    explains: bool = True
    tries_one_thread: bool = True
    """False if the size of the change on the default threads matters more than a quick verdict."""
    guards_outputs: bool = False
    """Whether a changed signature, or broken or grossly different outputs, fail it and are not merely reported."""
    shares_inputs: bool | None = None
    """Whether the candidate gets the baseline's tensors. By default it does if their input options are equal.

    With False each side plans its own, and the outputs' values are left for another comparison to judge.
    """
    sample: Sample | None = None
    """The only input sets that count. By default all do, as far as they fit in the budget."""
    case: str = ""
    against: str = ""
    """The baseline, as a gate file names it."""
    commit: str = ""

    def about(self, **fields: Any) -> dict[str, Any]:
        """These fields of a comparison, and those that say whose it is."""
        return {"case": self.case, "against": self.against, "baseline_commit": self.commit, **fields}
