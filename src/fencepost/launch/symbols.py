"""The names that people know C++ kernels by."""

import ctypes
import functools
import re

# Each reference to an earlier part of a symbol can double the length of its name.
MAX_BACK_REFERENCES = 18
_BACK_REFERENCE = re.compile(r"[ST][\dA-Z]?_|S[\dA-Z]{2}_")


@functools.lru_cache(maxsize=1024)
def demangled(symbol: str) -> str:
    """Such as `ns::scale<float>(float*)`; or the symbol, if the C++ runtime cannot read it."""
    if not symbol.startswith("_Z") or len(_BACK_REFERENCE.findall(symbol)) > MAX_BACK_REFERENCES:
        return symbol
    try:
        runtime = ctypes.CDLL("libstdc++.so.6")
    except OSError:
        return symbol
    demangle = runtime["__cxa_demangle"]
    demangle.restype = ctypes.POINTER(ctypes.c_char)
    if not (text := demangle(symbol.encode(errors="replace"), None, None, None)):
        return symbol
    name = ctypes.string_at(text).decode(errors="replace")
    runtime.free(text)
    return name.removeprefix("void ").replace("(anonymous namespace)::", "")


def is_called(symbol: str, name: str) -> bool:
    """`name` may leave out namespaces, template arguments and parameters."""
    return bool(re.match(rf"(\w+::)*{re.escape(name)}($|[<(])", demangled(symbol)))
