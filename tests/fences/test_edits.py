import pytest

from fencepost.analysis.fences.study import editor_of
from fencepost.edits.applying import apply_edits
from fencepost.edits.model import Edit
from tests.launching import make_launch

HEADER = ".version 8.0\n.target sm_90a\n.address_size 64\n"


def kernel(body, functions=""):
    return f"{HEADER}{functions}.entry k() {{ .reg .pred %p;\n{body}\nret; }}\n"


@pytest.mark.parametrize(
    ("body", "where", "text", "expected"),
    [
        ("  bar.sync 0; // why", "before", "X;", "  X;\n  bar.sync 0; // why"),
        ("  bar.sync 0; // why", "after", "X;", "  bar.sync 0; // why\n  X;"),
        ("  @!%p bar.sync 0;", "before", "X;", "  X;\n  @!%p bar.sync 0;"),
        ("  @!%p bar.sync 0;", "instead", "X;", "  @!%p X;"),
        ("  @!%p bar.sync 0;", "instead", "", "  "),
        ("  bar: bar.sync 0;", "before", "X;", "  bar: \n  X;\n  bar.sync 0;"),
        ("  /* bar.sync 1; */ bar.sync 0;", "instead", "X;", "  /* bar.sync 1; */ X;"),
        ("  bar.sync 0; trap;", "after", "X;", "  bar.sync 0;\n  X;\n   trap;"),
        ("  bar.sync\n 0;", "instead", "X;", "  X;\n"),
    ],
)
def test_an_edit_keeps_labels_guards_comments_and_lines(body, where, text, expected):
    statement = editor_of(make_launch(kernel(body))).statements[0]
    edited = apply_edits(kernel(body), (Edit(statement, where, text),), "//")
    assert edited.text == kernel(expected)
    last = kernel(expected).count("\n")
    assert edited.origins[last] == kernel(body).count("\n")


def test_control_flows_into_a_function_and_back():
    text = kernel("call f;", ".func f() {\nbar.sync 0;\nret; }\n")
    editor = editor_of(make_launch(text))
    assert [each.site.instruction for each in editor.statements] == [
        "call",
        "ret",
        "bar.sync",
        "ret",
    ]
    assert editor.successors == [[2], [], [3], [1]]
