import contextlib
import json
import random
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from fencepost.launch.build import build_launch
from fencepost.launch.errors import InputError
from fencepost.launch.files import replacing
from fencepost.launch.folders import find_inputs
from fencepost.launch.inputs import read_input
from fencepost.launch.model import Assembly, Buffer, Launch, Parameter, Signature
from fencepost.launch.saving import LaunchFolder, follow_pointers

PARAMETERS = (
    Parameter("p", "u64", 8, "pointer"),
    Parameter("s", "f32", 4, "data"),
    Parameter("t", "b8[16]", 16, "steers"),
)
SIGNATURE = Signature("k", "sm_90a", PARAMETERS, (32, 1, 1), None, None, True)
TYPED = {
    "fencepost_launch": 1,
    "assembly": "k.ptx",
    "// grid": "a comment",
    "grid": [4, 2],
    "smem": "0x400",
    "args": [{"buffer": "a"}, 0.5, {"struct": {"0": {"u32": 3}, "8": "pointer"}}],
    "buffers": {"a": {"type": "u8", "values": [1, 2]}},
}


def load(path):
    assembly, description = read_input(path)
    return build_launch(assembly, SIGNATURE, description)


def contents(launch):
    buffers = [(b.address, None if b.data is None else b.data.tobytes()) for b in launch.buffers]
    ignored = {"assembly": launch.assembly.text, "buffers": buffers, "find_buffer": None}
    return vars(launch) | ignored


def files_to_check(folder):
    return [each.path for each in find_inputs(folder)]


@pytest.fixture
def typed(tmp_path):
    """Writes a launch file, beside an assembly, in a folder of its own."""
    folder = tmp_path / "café launches"
    folder.mkdir()
    (folder / "k.ptx").write_text(".version 8.0\n")

    def write(document=TYPED, **changes):
        (folder / "k.json").write_text(json.dumps(document | changes, indent=1))
        return folder / "k.json"

    return write


@pytest.fixture
def captured():
    """A launch whose first buffer holds a pointer to one that it does not list."""
    hidden = Buffer("hidden", 0x7F00_0000_2000, np.arange(8, dtype=np.uint8))
    table = Buffer("x", 0x7F00_0000_1000, np.array([hidden.address]).view(np.uint8))
    same_name = Buffer("x", 0x7F00_0000_3000, np.zeros(3, np.uint8))
    return Launch(
        Assembly(".version 8.0\n", "k.ptx"),
        "k",
        (4, 2, 1),
        (32, 1, 1),
        [table.address.to_bytes(8, "little"), b"\1\0\xc0\x7f", bytes(range(16))],
        [table, same_name],
        cluster=(2, 1, 1),
        shared_bytes=64,
        sms=7,
        cooperative=True,
        dependent_buffers=frozenset([same_name.address]),
        find_buffer=lambda address: hidden if address == hidden.address else None,
    )


def test_a_saved_launch_replays_with_its_memory_from_before(tmp_path, captured):
    hidden = captured.find_buffer(0x7F00_0000_2000)
    before = contents(replace(captured, buffers=[*captured.buffers, hidden]))
    with LaunchFolder(tmp_path).recording(captured) as running:
        running.buffers[1].data[:] = 9
        running.find_buffer(hidden.address).data[:] = 9
        running.find_buffer(hidden.address)
    (path,) = files_to_check(tmp_path)
    assert contents(load(path)) == before


def test_pointer_tables_are_followed_without_running(tmp_path, captured):
    with LaunchFolder(tmp_path).recording(captured) as launch:
        follow_pointers(launch)
    assert load(*files_to_check(tmp_path)).buffers[-1].name == "hidden"


def test_saving_adds_to_a_folder_and_stays_inside_it(tmp_path, captured):
    for _ in range(2):
        with LaunchFolder(tmp_path / "saved").recording(replace(captured, kernel="../k")):
            pass
    assert [path.name for path in tmp_path.iterdir()] == ["saved"]
    names = [path.name for path in files_to_check(tmp_path)]
    assert names == ["00001-___k.launch.json", "00002-___k.launch.json"]
    assert len(list(tmp_path.glob("saved/*.ptx"))) == 1


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "report.json"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(typed, encoding):
    path = typed()
    expected = contents(load(path))
    path.write_text(path.read_text(), encoding=encoding, newline="\r\n")
    path.with_suffix(".ptx").write_bytes(b"\xef\xbb\xbf.version 8.0\r\n\0")
    assert files_to_check(path.parent) == [path]
    assert contents(load(path)) == expected
    assert (expected["grid"], expected["shared_bytes"]) == ((4, 2, 1), 1024)


def test_a_launch_file_names_nothing_outside_its_folder(typed, tmp_path):
    outside = tmp_path / "private.npy"
    np.save(outside, np.zeros(1))
    (typed().parent / "link.npy").symlink_to(outside)
    for name in ("../private.npy", "..\\private.npy", str(outside), "link.npy"):
        for changes in ({"assembly": name}, {"buffers": {"a": {"file": name}}}):
            with pytest.raises(InputError, match="outside the launch file's folder"):
                load(typed(**changes))
    struct = {"struct": {"0": f"@{outside}"}}
    for args in ([f"@{outside}"], [None, None, struct]):
        with pytest.raises(InputError, match=r'under "buffers"|needs a type'):
            load(typed(args=args))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"fencepost_launch": 1\n"a": 2}', "line 2, column 1: not valid JSON"),
        ('{"fencepost_launch": 2}', "version 2"),
        ('{"fencepost_launch": 1}', 'names no "assembly"'),
        ('{"fencepost_launch": 1, "grid": 1, "grid": 2}', "'grid' is given twice"),
        ('{"fencepost_launch": 1, "assembly": "gone.ptx"}', "gone.ptx: no such file"),
        ('{"name": "other"}', "not a launch file"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value[:30],
)
def test_broken_launch_files(typed, text, cause):
    path = typed()
    path.write_text(text)
    with pytest.raises(InputError, match=cause):
        read_input(path)


@pytest.mark.parametrize(
    ("name", "content", "advice"),
    [
        ("k.cubin", b"\x7fELF\0", "cuobjdump -ptx"),
        ("program", b"\x7fELF\0", "cuobjdump -ptx"),
        ("k.hsaco", b"__CLANG_OFFLOAD_BUNDLE__", "AMD code objects"),
        ("k.o", b"\x7fELF" + bytes(14) + b"\xe0\0", "AMD code objects"),
        ("k.cu", b"__global__", "nvcc"),
        ("k.py", b"import triton", "fencepost run"),
        ("k.ptx", ".version".encode("utf-16"), "UTF-16"),
    ],
)
def test_other_formats_get_advice(tmp_path, name, content, advice):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}: .*{advice}"):
        read_input(tmp_path / name)


def test_the_manuals_example(typed):
    manual = (Path(__file__).parents[2] / "docs/launch-files.md").read_text()
    example = json.loads(re.search(r"```json\n(.*?)```", manual, re.DOTALL)[1])
    assembly, description = read_input(typed(example, assembly="k.ptx"))
    parameters = [("b8[128]", 128), ("b8[24]", 24), ("u32", 4)]
    parameters = [Parameter("p", kind, size, "steers") for kind, size in parameters]
    launch = build_launch(assembly, replace(SIGNATURE, parameters=parameters), description)
    assert [each.name for each in launch.buffers] == [
        "offsets",
        "argument 0",
        "argument 1, offset 8",
    ]


def test_a_triton_cache_supplies_shared_memory(tmp_path):
    (tmp_path / "HASH").mkdir()
    (tmp_path / "HASH/k.ptx").write_text(".version 8.0\n")
    (tmp_path / "HASH/k.cubin").write_bytes(b"\x7fELF")
    (tmp_path / "HASH/k.json").write_text('{"shared": 4096, "triton_version": "3.9.0"}')
    (path,) = files_to_check(tmp_path)
    assert read_input(path)[1].smem == 4096


def test_mangled_launch_files_are_read_or_refused(typed):
    odd = [None, -1, 1.5, 1e300, 2**70, True, "", "\0", "\ud800", "u8:", "x" * 5000, [], [[]], {}]
    odd += [{key: {}} for key in ("struct", "tensor_map", "buffer", "file", "values", "bytes")]
    tensor_map = {"type": "f32", "box": [4, 4], "swizzle": 32, "global_dim": [8, 8]}
    sample = TYPED | {"dependent_buffers": ["a"], "kernel": "k", "cluster": 2}
    sample["buffers"] = sample["buffers"] | {"m": {"values": [{"tensor_map": tensor_map}]}}
    generator = random.Random(0)

    def mangled(value):
        if generator.random() < 0.04:
            return generator.choice(odd)
        if isinstance(value, dict):
            return {key: mangled(item) for key, item in value.items()}
        return [mangled(item) for item in value] if isinstance(value, list) else value

    path, read = typed(), 0
    for _ in range(1000):
        path.write_text(json.dumps(mangled(sample)))
        with contextlib.suppress(InputError):
            read += bool(load(path))
    assert 100 < read < 900
