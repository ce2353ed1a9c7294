"""Packets that no compiler here writes: other services, HIP's messages, and nonsense."""

import random
import struct

import pytest

from fencepost.engine import run_launch
from fencepost.launch.model import Assembly, Launch
from tests.amdgcn.assembling import assemble

PRINTF, MALLOC = 2, 3
BEGINS, ENDS = 1, 2
# v[2:3] is the packet's header, v[4:5] its payload, v[6:7] the doorbell, and v[8:9] its index.
TAKE_PACKET = """v_mov_b32 v1, 0
global_load_b128 v[2:5], v1, s[2:3]
global_load_b128 v[6:9], v1, s[2:3] offset:16
s_wait_idle
v_mad_nc_u64_u32 v[2:3], v8, 24, v[2:3]
v_mad_nc_u64_u32 v[4:5], v8, 4096, v[4:5]"""
HEADER, PAYLOAD, BUFFER = "v[2:3], v[10:11], off", "v[4:5], v[10:11], off", "v1, v[10:11], s[2:3]"
SUBMIT = "global_store_b64 v1, v[8:9], s[2:3] offset:32"
RING = "v_mov_b64 v[10:11], 1\nglobal_atomic_add_u64 v[6:7], v[10:11], off offset:8\ns_wait_idle"


def put(place, offset, word):
    halves = f"v_mov_b32 v10, {word & 0xFFFFFFFF:#x}\nv_mov_b32 v11, {word >> 32:#x}"
    return f"{halves}\nglobal_store_b64 {place} offset:{offset}\ns_wait_idle"


def packet(words, service=PRINTF, lanes=1, submit=SUBMIT):
    payload = [put(PAYLOAD, 8 * n, word) for n, word in enumerate(words)]
    header = [put(HEADER, 8, lanes), put(HEADER, 16, 1 << 32 | service)]
    return "\n".join([*payload, *header, submit, RING])


def message(stream, *arguments):
    """The only one that is open, whose number is therefore 0."""
    words = [stream]
    for each in arguments:
        data = each.encode() + b"\0" if isinstance(each, str) else struct.pack("<q", each)
        words += [word for (word,) in struct.iter_unpack("<Q", data + bytes(-len(data) % 8))]
    parts = [words[at : at + 7] for at in range(0, len(words), 7)]
    return "\n".join(
        packet([len(part) << 5 | BEGINS * (n == 0) | ENDS * (n == len(parts) - 1), *part])
        for n, part in enumerate(parts)
    )


def run(*body):
    text = assemble("\n".join([TAKE_PACKET, *body]), "hidden_hostcall_buffer")
    return run_launch(Launch(Assembly(text, "test.s"), "kernel", (1, 1, 1), (1, 1, 1), [], []))


def test_strings_travel_inside_the_message():
    result = run(message(0, "%s|%*d|%.2s|%c|%ld|%d%s", "12345678", 4, -7, "abc", 65, -1 << 40))
    assert result.printed == f"12345678|  -7|ab|A|{-1 << 40}|0"
    assert not result.findings and not result.gaps


def test_hip_s_assertion_is_quoted_and_other_errors_are_printed():
    template = "%s:%u: %s: Device-side assertion `%s' failed.\n"
    result = run(message(1, "oh\n"), message(1, template, "a.hip", 3, "f()", "n > 0"), "s_trap 2")
    assert [finding.message for finding in result.findings] == ["a device assertion failed: n > 0"]
    assert result.printed == "oh\n"


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (packet([0, 64], service=MALLOC), "device malloc"),
        (packet([0x1000], service=1), "a function of the host"),
        (packet([], service=77), "a service that we do not know"),
        (packet([5 << 8 | ENDS]), "malformed"),
        (packet([BEGINS], submit=put(BUFFER, 32, 1 << 40)), "malformed"),
        (message(6, "to no stream"), "malformed"),
    ],
    ids=range(6),
)
def test_what_cannot_be_served_is_inconclusive(body, reason):
    result = run(body)
    (gap,) = result.gaps
    assert reason in gap.message and not result.findings


def test_unfinished_messages_are_bounded(monkeypatch):
    monkeypatch.setattr("fencepost.amdgcn.host_services.MAX_UNFINISHED_BYTES", 1 << 16)
    (gap,) = run("again:", packet([7 << 5 | BEGINS]), "s_branch again").gaps
    assert "messages unfinished" in gap.message


@pytest.mark.parametrize(("place", "offset"), [(BUFFER, -4), (PAYLOAD, 64 * 64 - 4)])
def test_the_buffer_has_bounds(place, offset):
    assert [finding.rule for finding in run(put(place, offset, 1)).findings] == ["out-of-bounds"]


@pytest.mark.parametrize("seed", range(8))
def test_the_host_follows_no_pointer_in_the_buffer(seed):
    choose = random.Random(seed)
    wild = [put(BUFFER, offset, choose.getrandbits(64)) for offset in (0, 8, 16, 24, 40)]
    text = struct.unpack("<6Q", bytes(choose.choices(b"%%%sdfnpca*.l9\xff", k=48)))
    whole = packet([7 << 5 | BEGINS | ENDS, 0, *text])
    result = run(*wild, put(HEADER, 0, choose.getrandbits(64)), whole)
    assert result.printed == run(whole).printed != ""
    assert not result.findings and not result.gaps
