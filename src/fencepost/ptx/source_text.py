"""From a file as people have it to the bare text of each PTX module in it."""

import re
from collections.abc import Iterator

from fencepost.launch.errors import InputError
from fencepost.launch.model import Assembly
from fencepost.ptx.limits import MAX_FILE_CHARACTERS
from fencepost.ptx.line_table import without_counted_lines
from fencepost.ptx.tokens import STRING

# Source code that the file embeds is as good as a comment.
COMMENT_OR_STRING = re.compile(
    rf"//[^\n]*|/\*[\s\S]*?(?:\*/|\Z)|\.source_begin\s[\s\S]*?(?:\.source_end|\Z)|{STRING}"
)
# cuobjdump puts a title, a rule and some settings before each image, and names archive members.
_BANNER = re.compile(
    r"^(?:Fatbin \w+ code:[ \t]*\n=+[ \t]*\n(?:[A-Za-z][^\n]*\n?)*|member [^\n]*:$)", re.MULTILINE
)
_BINARY_STARTS = ("\x7fELF", "PU\ufffd\ufffd", "P\ufffdU\ufffd")


def module_texts(assembly: Assembly) -> Iterator[tuple[str, int]]:
    """Each module's text without comments, and the line of the file that it starts on."""
    text = assembly.text
    if len(text) > MAX_FILE_CHARACTERS:
        raise InputError(f"{assembly.name}:1: larger than {MAX_FILE_CHARACTERS >> 20} MiB")
    if text.startswith(_BINARY_STARTS):
        raise InputError(
            f"{assembly.name}:1: a binary, not PTX; get that with `cuobjdump -ptx` or `nvcc -ptx`"
        )
    text = text.removeprefix("\ufeff").rstrip("\0").replace("\r\n", "\n").replace("\r", "\n")
    text = COMMENT_OR_STRING.sub(_blank_comment, without_counted_lines(text))
    start, line = 0, 1
    for banner in _BANNER.finditer(text) if "Fatbin " in text else ():
        if module := text[start : banner.start()].rstrip():
            yield module, line
        line += text.count("\n", start, banner.end())
        start = banner.end()
    if module := text[start:].rstrip():
        yield module, line


def without_banners(text: str) -> str:
    """What ptxas would take of a dump. With several modules, the banners must stay to part them."""
    bare = _BANNER.sub(lambda banner: "\n" * banner[0].count("\n"), text)
    return bare if len(re.findall(r"^[ \t]*\.version\b", bare, re.MULTILINE)) == 1 else text


def _blank_comment(match: re.Match[str]) -> str:
    text = match[0]
    return text if text[0] == '"' else "\n" * text.count("\n") or " "
