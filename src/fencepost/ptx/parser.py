"""Parses a PTX file. Unknown opcodes and modifiers pass: decoding names them."""

import re
from dataclasses import replace
from functools import partial

from fencepost.findings.source_files import FILE
from fencepost.launch.errors import InputError
from fencepost.launch.model import Assembly, Dim3
from fencepost.ptx.declarations import (
    LINKAGES,
    SPACES,
    parse_declaration,
    parse_parameters,
    skip_attribute,
)
from fencepost.ptx.expressions import literal
from fencepost.ptx.function_body import BodyParser, LabelError
from fencepost.ptx.initializers import Initializers
from fencepost.ptx.limits import MAX_PARAMETER_BYTES
from fencepost.ptx.line_table import LineTable
from fencepost.ptx.scopes import Scope, UniqueNames
from fencepost.ptx.source_text import module_texts
from fencepost.ptx.syntax import Function, Module, Variable
from fencepost.ptx.tokens import ParseError, Tokens, quote

_VERSION = re.compile(r"(\d{1,3})\.(\d{1,3})")
_SHAPES = (".reqntid", ".maxntid", ".reqnctapercluster")
_COUNTS = (".maxnreg", ".minnctapersm")
_IGNORED_VALUES = (
    ".maxnctapersm",
    ".maxclusterrank",
    ".minperctamemory",
    ".abi_preserve",
    ".abi_preserve_control",
    ".language",
)
_IGNORED_FLAGS = (".noreturn", ".explicitcluster")


def parse(assembly: Assembly) -> Module:
    """The several modules that cuobjdump prints for one program become one."""
    parser = _Parser(assembly.name)
    for text, first_line in module_texts(assembly):
        tokens = Tokens(text, first_line, "the end of the file; is it cut short?")
        try:
            parser.parse(tokens)
        except ParseError as error:
            line = error.line if isinstance(error, LabelError) else tokens.line()
            raise InputError(f"{assembly.name}:{line}: {error}") from None
    if not parser.module.target:
        raise InputError(
            f"{assembly.name}:1: there is no PTX in this file. A binary holds some to dump "
            "only if it was built for a virtual target too, as with code=compute_90a"
        )
    return parser.finish()


class _Parser:
    def __init__(self, name: str) -> None:
        self.module = Module(name, (0, 0), "")
        self._variables: dict[str, Variable] = {}
        self._linked: dict[str, str] = {}
        """The unique names of variables that other modules can see."""
        self._module_names, self._inner_names = UniqueNames(), UniqueNames()
        self._initializers = Initializers()
        self._aliases: dict[str, str] = {}

    def finish(self) -> Module:
        self.module.variables = list(self._variables.values())
        for alias, name in self._aliases.items():
            self.module.functions[alias] = self.module.functions[name]
        return self.module

    def parse(self, tokens: Tokens) -> None:
        self._tokens, self._scope, self._lines = tokens, Scope(), LineTable(tokens.text)
        self._header()
        while tokens.next:
            self._statement()

    def _header(self) -> None:
        tokens, module = self._tokens, self.module
        if not tokens.accept(".version"):
            raise ParseError(f"not PTX: it starts with {quote(tokens.next)}, not with .version")
        if not (version := _VERSION.fullmatch(tokens.next)):
            raise tokens.expected("a version such as 8.0")
        tokens.take()
        module.version = max(module.version, (int(version[1]), int(version[2])))
        tokens.expect(".target")
        if not re.fullmatch(r"(sm|compute)_\d{2,3}[a-z]?", tokens.next):
            raise tokens.expected("a target such as sm_90a")
        target = tokens.next.replace("compute", "sm")
        if module.target not in ("", target):
            raise ParseError(
                f"it has PTX for both {module.target} and {target}; "
                f"choose one, as with `cuobjdump -ptx -arch {target}`"
            )
        module.target = target
        tokens.take()
        while tokens.accept(","):
            tokens.name()
        if tokens.accept(".address_size"):
            if tokens.next == "32":
                raise ParseError("32-bit addresses are not supported; compile for a 64-bit host")
            tokens.expect("64")

    def _statement(self) -> None:
        tokens = self._tokens
        linkage = tokens.take() if tokens.next in LINKAGES else ""
        if tokens.next in (".entry", ".func"):
            self._function()
        elif tokens.next in SPACES and tokens.next not in (".reg", ".param"):
            is_extern = linkage == ".extern"
            for variable in parse_declaration(tokens, self._scope, self._initializers, is_extern):
                self._module_variable(variable, bool(linkage))
        elif file := FILE.match(tokens.text, tokens.start):
            tokens.seek(file.end())
        elif tokens.next == ".section":
            tokens.skip_past("}")
        elif tokens.accept(".nv_intermediate_source_section"):
            tokens.expect("{")
            while tokens.accept(".code_block"):
                tokens.skip_past("}")
            tokens.expect("}")
        elif tokens.next in (".pragma", ";"):
            tokens.skip_past(";")
        elif tokens.text.startswith("@@DWARF", tokens.start):
            tokens.skip_line()
        elif tokens.accept(".alias"):
            self._alias()
        else:
            raise tokens.expected("a function or a variable")

    def _module_variable(self, variable: Variable, is_linked: bool) -> None:
        written = variable.name
        known = self._variables.get(self._linked.get(written, "")) if is_linked else None
        if known:
            # Declared `.extern` in one place and defined in another.
            keep = variable.is_extern or not known.is_extern
            variable = known if keep else replace(variable, name=known.name)
            self._scope.names.pop(written, None)
        else:
            variable = self._module_names.claim_variable(variable, self._inner_names)
        if is_linked:
            self._linked[written] = variable.name
        self._scope.declare(written, variable)
        self._variables[variable.name] = variable

    def _function(self) -> None:
        tokens, functions = self._tokens, self.module.functions
        line, is_kernel = tokens.line(), tokens.take() == ".entry"
        skip_attribute(tokens)
        results = [] if is_kernel else parse_parameters(tokens)
        function = Function(tokens.name(), line, is_kernel, results=results)
        earlier = self._scope.names.get(function.name)
        function.parameters = parse_parameters(tokens)
        if is_kernel and sum(each.size for each in function.parameters) > MAX_PARAMETER_BYTES:
            raise ParseError(f"a kernel's parameters take more than {MAX_PARAMETER_BYTES:,} bytes")
        self._function_directives(function)
        is_defined = tokens.next == "{"
        if isinstance(earlier, Variable) or (
            is_defined and isinstance(earlier, Function) and earlier.body
        ):
            raise ParseError(f"{quote(function.name)} is defined twice")
        self._module_names.taken.add(function.name)
        if is_defined or not earlier:
            self._scope.names[function.name] = function
        if is_defined:
            self._body(function)
        else:
            tokens.expect(";")
        if function.name not in functions or not functions[function.name].body:
            functions[function.name] = function

    def _function_directives(self, function: Function) -> None:
        tokens = self._tokens
        while tokens.next.startswith("."):
            if tokens.next in _SHAPES:
                name = tokens.take()[1:]
                setattr(function, name, self._shape())
            elif tokens.next in _COUNTS:
                name = tokens.take()[1:]
                setattr(function, name, literal(tokens))
            elif tokens.next in _IGNORED_VALUES:
                tokens.take()
                tokens.take()
                while tokens.accept(","):
                    tokens.take()
            elif tokens.next in _IGNORED_FLAGS:
                tokens.take()
            elif tokens.accept(".blocksareclusters"):
                function.blocksareclusters = True
            elif tokens.next == ".pragma":
                tokens.skip_past(";")
            else:
                raise ParseError(f"we do not know the directive {quote(tokens.next)}")

    def _shape(self) -> Dim3:
        extents = [literal(self._tokens)]
        while len(extents) < 3 and self._tokens.accept(","):
            extents.append(literal(self._tokens))
        x, y, z, *_ = *extents, 1, 1
        if not x * y * z:
            raise ParseError("a block or cluster has an extent of 0")
        return x, y, z

    def _body(self, function: Function) -> None:
        scope, names = Scope(self._scope), UniqueNames()
        for parameters in (function.results, function.parameters):
            for index, parameter in enumerate(parameters):
                if parameter.space == "reg":
                    scope.declare_register(parameter.name, parameter.type)
                else:
                    parameters[index] = names.claim_variable(parameter, self._module_names)
                    scope.declare(parameter.name, parameters[index])
        declare = partial(self._inner_declaration, function, names)
        function.body = BodyParser(self._tokens, self._lines, scope, declare).parse()
        self._inner_names.taken |= names.taken

    def _inner_declaration(self, function: Function, names: UniqueNames, scope: Scope) -> None:
        tokens = self._tokens
        is_extern = tokens.next in LINKAGES and tokens.take() == ".extern"
        if tokens.next not in SPACES:
            raise tokens.expected("a state space")
        for variable in parse_declaration(tokens, scope, self._initializers, is_extern):
            function.variables.append(names.claim_variable(variable, self._module_names))
            scope.declare(variable.name, function.variables[-1])

    def _alias(self) -> None:
        tokens = self._tokens
        alias = tokens.name()
        tokens.expect(",")
        name = tokens.name()
        for function in (alias, name):
            if function not in self.module.functions:
                raise ParseError(f"the function {quote(function)} is not declared")
        self._aliases[alias] = name
        tokens.expect(";")
