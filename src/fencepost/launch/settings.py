"""How a launch is executed, as opposed to what is launched."""

from dataclasses import dataclass

DEFAULT_MAX_STEPS = 200_000_000


@dataclass(frozen=True)
class Settings:
    schedules: int = 1
    """How many seeded schedules to try when one run does not cover them all."""
    max_steps: int = DEFAULT_MAX_STEPS
    """Warp instructions that a cluster may run without writing new memory."""
    jobs: int = 1
    sample: int | None = None
    """Check only this many clusters."""
