"""Small kernels as text, for the tests of the parser and the analyses."""

from fencepost.launch.model import Assembly
from fencepost.ptx.calls import inline_calls
from fencepost.ptx.dataflow import Dataflow
from fencepost.ptx.flow import arrange
from fencepost.ptx.parser import parse
from fencepost.ptx.syntax import Instruction

HEADER = ".version 8.8\n.target sm_100a\n.address_size 64\n"
REGISTERS = ".reg .pred %p<9>; .reg .b16 %h<9>; .reg .b32 %r<20>; .reg .b64 %rd<20>;"


def parse_text(text):
    return parse(Assembly(text, "k.ptx"))


def kernel_text(body, before="", parameters=".param .u64 a, .param .u64 b", after=""):
    """The body starts on line 6 if `before` is one line."""
    return f"{HEADER}{before}\n.entry k({parameters}) {{ {REGISTERS}\n{body}\n}}\n{after}"


def kernel(body, **parts):
    return parse_text(kernel_text(body, **parts)).functions["k"]


def inlined(body, **parts):
    module = parse_text(kernel_text(body, **parts))
    return module, inline_calls(module, module.functions["k"])


def instructions(body):
    return [item for item in body if isinstance(item, Instruction)]


def analyse(body, before=".extern .shared .b8 smem[];", **parts):
    module, function = inlined(body, before=before, **parts)
    return Dataflow(arrange(function.body), module.variables)


def only(dataflow, prefix):
    (found,) = [i for i in dataflow.graph.instructions if i.mnemonic.startswith(prefix)]
    return found
