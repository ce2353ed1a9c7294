"""The one hook for watching an execution. Without an observer, each costs a test for null."""

from fencepost.native.memory import Struct


class Observer(Struct):
    """Addresses of natives. A subclass adds what they keep."""

    on_op: int  # (warp, op, lanes) -> status: runs each op, even one that no lane takes
    on_lanes: int  # (warp, size, lanes): they are about to access `run.addresses` in `run.region`
    on_bytes: int  # (access, region, size << LANE_BITS | lane): from `access.start`
    merged: int  # set by an op: a bit for each CTA whose equal requests hardware serves as one
