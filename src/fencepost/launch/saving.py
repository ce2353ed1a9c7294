"""Writes launches as launch files that replay exactly."""

import contextlib
import dataclasses
import hashlib
import json
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fencepost.launch.errors import InputError
from fencepost.launch.files import replacing, write_text
from fencepost.launch.inputs import VERSION, VERSION_KEY
from fencepost.launch.model import Buffer, Launch
from fencepost.launch.values import POINTER_BYTES

# A buffer that is larger, or has more values that only look like pointers, is no table of them.
_MAX_TABLE_BYTES = 1 << 16
_MAX_MISSES = 8


class LaunchFolder:
    """Numbers the launches saved in it, after those that it holds already."""

    def __init__(self, path: Path) -> None:
        self._path = path
        taken = (re.match(r"\d+", file.name) for file in path.glob("*.launch.json"))
        self._last = max((int(number[0]) for number in taken if number), default=0)

    @contextlib.contextmanager
    def recording(self, launch: Launch) -> Iterator[Launch]:
        """Saves `launch`, and yields one to run in its place, which notes the buffers it finds."""
        self._last += 1
        kernel = re.sub(r"[^\w-]", "_", launch.kernel)[:60]
        stem = f"{self._last:05}-{kernel}"
        digest = hashlib.sha256(launch.assembly.text.encode()).hexdigest()[:12]
        assembly = self._path / f"{kernel}-{digest}.{launch.assembly.language}"
        if not assembly.exists():
            write_text(assembly, launch.assembly.text)

        entries: dict[str, dict[str, str]] = {}
        names = self._save_buffers(launch.buffers, f"{stem}.safetensors", entries)
        document = _describe(launch, assembly.name, names) | {"buffers": entries}
        path = self._path / f"{stem}.launch.json"
        write_text(path, json.dumps(document, indent=2) + "\n")

        found: dict[int, Buffer] = {}

        def find_and_copy(address: int) -> Buffer | None:
            buffer = launch.find_buffer(address) if launch.find_buffer else None
            if buffer and buffer.address not in found and buffer.address not in names:
                before = None if buffer.data is None else buffer.data.copy()
                found[buffer.address] = dataclasses.replace(buffer, data=before)
            return buffer

        yield dataclasses.replace(launch, find_buffer=find_and_copy)
        if found:
            names |= self._save_buffers(list(found.values()), f"{stem}.found.safetensors", entries)
            document = _describe(launch, assembly.name, names) | {"buffers": entries}
            write_text(path, json.dumps(document, indent=2) + "\n")

    def _save_buffers(
        self, buffers: list[Buffer], file: str, entries: dict[str, dict[str, str]]
    ) -> dict[int, str]:
        """Adds the buffers to `entries`, and returns their names there by address."""
        import safetensors.numpy

        names, tensors = {}, {}
        for buffer in buffers:
            name = f"{buffer.name} #{len(entries)}" if buffer.name in entries else buffer.name
            names[buffer.address] = name
            entries[name] = {"address": hex(buffer.address)}
            if buffer.data is not None:
                entries[name]["file"], tensors[name] = file, buffer.data
        with replacing(self._path / file) as draft:
            draft.touch()
            usual_mode = draft.stat().st_mode  # the library makes its files private
            try:
                safetensors.numpy.save_file(tensors, draft)
            except safetensors.SafetensorError as error:
                raise InputError(str(error)) from None
            draft.chmod(usual_mode)
        return names


def follow_pointers(launch: Launch) -> None:
    """For a launch that will not run: looks up what its small buffers seem to point to."""
    for buffer in launch.buffers:
        if launch.find_buffer and buffer.data is not None and buffer.size <= _MAX_TABLE_BYTES:
            words = np.frombuffer(buffer.data, np.uint64, buffer.size // POINTER_BYTES)
            misses = 0
            for address in words[(words >= 1 << 40) & (words < 1 << 48)].tolist():
                misses += launch.find_buffer(address) is None
                if misses > _MAX_MISSES:
                    break


def _describe(launch: Launch, assembly: str, names: dict[int, str]) -> dict[str, object]:
    def argument(value: bytes) -> object:
        number = int.from_bytes(value, "little")
        if len(value) == POINTER_BYTES and number in names:
            return {"buffer": names[number]}
        return hex(number) if len(value) in (1, 2, 4, 8) else {"bytes": value.hex()}

    return {
        VERSION_KEY: VERSION,
        "assembly": assembly,
        "kernel": launch.kernel,
        "grid": launch.grid,
        "block": launch.block,
        "cluster": launch.cluster,
        "smem": launch.shared_bytes,
        "sms": launch.sms,
        "cooperative": launch.cooperative,
        "args": {str(index): argument(value) for index, value in enumerate(launch.arguments)},
        "dependent_buffers": [names[a] for a in sorted(launch.dependent_buffers) if a in names],
    }
