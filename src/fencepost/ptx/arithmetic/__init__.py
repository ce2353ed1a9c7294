"""Instructions that compute registers from registers. Importing the package registers them."""

from fencepost.ptx.arithmetic import (  # noqa: F401
    bit_fields,
    comparison,
    conversion,
    floating,
    integer,
    logic,
    move,
    video,
)
