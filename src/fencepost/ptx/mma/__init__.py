"""A warp's matrix instructions on registers. Importing the package registers them."""

from fencepost.ptx.mma import instructions  # noqa: F401
