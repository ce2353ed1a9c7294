"""Checks that hand-written PTX is real PTX."""

import os
import re
import subprocess
import tempfile


def assert_assembles(text):
    from triton import knobs  # its ptxas knows the newest PTX

    target = re.search(r"\.target (\w+)", text)[1]
    with tempfile.NamedTemporaryFile("w", suffix=".ptx") as file:
        file.write(text)
        file.flush()
        command = [knobs.nvidia.ptxas_blackwell.path, "-arch", target, "-o", os.devnull, file.name]
        assembled = subprocess.run(command, capture_output=True, text=True)
    assert assembled.returncode == 0, assembled.stderr
