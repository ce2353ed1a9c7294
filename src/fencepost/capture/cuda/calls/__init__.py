"""The runtime's calls, by topic. Importing a module enters its calls in the table."""

from fencepost.capture.cuda.calls import (  # noqa: F401
    device,
    driver,
    kernels,
    launches,
    memory,
    streams,
    symbols,
)
