"""Stops a test as soon as it proves too large. Work is counted, never timed, so skips repeat."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NoReturn

import pytest
import torch
from torch.overrides import TorchFunctionMode

from fencepost import engine
from fencepost.api import Device
from fencepost.api.checking import keep_result
from fencepost.findings.model import LaunchResult
from fencepost.launch.model import Launch
from fencepost.machine.execution import SLICE_STEPS

MIB = 1 << 20
_CONSTRUCTORS = {
    *(torch.empty, torch.zeros, torch.ones, torch.full),
    *(torch.rand, torch.randn, torch.randint),
}


class TooLarge(pytest.skip.Exception):  # type: ignore[misc,name-defined]
    """A test's own `except Exception` does not catch it."""


class BudgetedDevice(Device):
    is_limited = False
    excess = ""
    """Why the current test was stopped."""

    def refuse(self, what: str, option: str) -> NoReturn:
        self.excess = (
            f"too large for Fencepost: {what}. "
            f"Raise --fencepost-{option}, or mark the test fencepost_large"
        )
        raise TooLarge(self.excess)

    def launch(self, launch: Launch) -> None:
        try:
            super().launch(launch)
        except TooLarge:
            self.report.not_executed -= 1  # it is counted as too large instead
            raise

    def _check(self, launch: Launch) -> LaunchResult:
        if not self.is_limited:
            return super()._check(launch)
        budget, steps, last_done = self.options.budget, 0, 0

        def watch(done: int, total: int) -> None:
            """Called after each slice. Takes the CTAs so far as typical of the rest."""
            nonlocal steps, last_done
            steps = SLICE_STEPS + (steps if done >= last_done else 0)  # a replay starts again
            last_done = done
            if done < total and steps * total // (done + math.prod(launch.cluster)) > budget:
                self.refuse(f"{launch.kernel} would take over {budget:,} instructions", "budget")

        in_one_thread = replace(self.options.settings, jobs=1)  # several report by the clock
        return keep_result(engine.run_launch(launch, in_one_thread, watch), launch, self.report, ())


class TensorLimit(TorchFunctionMode):
    """Filling a huge tensor, and computing a reference from it, come before any launch."""

    def __init__(self, device: BudgetedDevice) -> None:
        self._device = device

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs, limit = kwargs or {}, self._device.options.max_tensor
        if self._device.is_limited and func in _CONSTRUCTORS:
            size = _bytes_requested(args, kwargs)
            if size > limit * MIB:
                self._device.refuse(f"it creates a tensor of over {limit:,} MiB", "max-tensor")
        return func(*args, **kwargs)


def _bytes_requested(args: Sequence[Any], kwargs: dict[str, Any]) -> int:
    if str(kwargs.get("device")) == "meta":
        return 0
    shapes = (each for each in (*args, kwargs.get("size")) if isinstance(each, Sequence))
    dtype = kwargs.get("dtype")
    element = dtype if isinstance(dtype, torch.dtype) else torch.get_default_dtype()
    return math.prod(map(int, next(shapes, args))) * element.itemsize
