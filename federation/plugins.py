"""Turn text such as `clip(factor=2) | my_rules:Trim(share=0.2)` into callables.

Options are parsed as literals and never evaluated. A name resolves to a function, whose options
are its keyword-only parameters, or to a class, whose options go to its constructor.
"""

import ast
import inspect
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial, update_wrapper
from pkgutil import resolve_name
from typing import Any, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError

from federation.errors import UserError, unknown

_STEP = re.compile(
    r"""\s*(?P<name>[\w.:-]+)\s*(?:\((?P<options>(?:"[^"]*"|'[^']*'|[^|"'])*)\))?\s*(?P<more>\||$)"""
)


@dataclass(frozen=True)
class Spec:
    """One name with its options."""

    name: str
    options: dict[str, Any]

    @property
    def module(self) -> str | None:
        """The user's module that holds the plug-in, or None for a built-in name."""
        return self.name.partition(":")[0] if ":" in self.name else None


def parse_options(text: str) -> dict[str, Any]:
    """Read `a=1, b="x"` as a dictionary."""
    try:
        call = ast.parse(f"f({text})", mode="eval").body
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Name) and not call.args:
            options = {k.arg: ast.literal_eval(k.value) for k in call.keywords if k.arg}
            if len(options) == len(call.keywords):  # No key twice, and no **mapping.
                return options
    except (SyntaxError, ValueError, TypeError):
        pass
    raise UserError(f"Cannot read the options {text!r}. Write literals, as in a=1, b='text'.")


def parse(text: str) -> list[Spec]:
    """Split a chain into its steps."""
    specs, position = [], 0
    while match := _STEP.match(text, position):
        specs.append(Spec(match["name"], parse_options(match["options"] or "")))
        if not match["more"]:
            return specs
        position = match.end()
    raise UserError(f"Cannot read {text!r}. Write name, name(option=1) or module:attribute.")


def find(kind: str, name: str, table: Mapping[str, Any]) -> Any:
    """The entry of `table` called `name`, or the object that `module:attribute` points to."""
    if ":" not in name:
        if name not in table:
            raise unknown(kind, name, table)
        return table[name]
    try:
        return resolve_name(name)
    except Exception as error:  # Importing runs the user's code, which may raise anything.
        raise UserError(
            f"Cannot load the {kind} {name!r}: {type(error).__name__}: {error}. The module must be "
            "installed or in the working directory, and define that attribute."
        ) from error


def build(kind: str, spec: Spec, table: Mapping[str, Any]) -> Any:
    """The callable that `spec` describes, with its options checked and bound."""
    target = find(kind, spec.name, table)
    if not callable(target):
        raise UserError(f"The {kind} {spec.name!r} must be a function or a class.")
    options = _checked_options(spec, target)
    if not inspect.isclass(target):
        return update_wrapper(partial(target, **options), target) if options else target
    try:
        return target(**options)
    except (TypeError, ValueError) as error:
        raise UserError(f"Cannot build the {kind} {spec.name!r}: {error}") from error


def load(kind: str, text: str, table: Mapping[str, Any]) -> Any:
    """`build` for a setting that takes one name."""
    specs = parse(text)
    if len(specs) > 1:
        raise UserError(f"The {kind} {text!r} is a chain. Give one name.")
    return build(kind, specs[0], table)


def _checked_options(spec: Spec, target: Any) -> dict[str, Any]:
    """Hold options to the target's signature, and to annotations such as `PositiveFloat`."""
    is_class = inspect.isclass(target)
    parameters = inspect.signature(target).parameters.values()
    if any(p.kind is p.VAR_KEYWORD for p in parameters):
        return spec.options
    accepted = {p.name: p for p in parameters if is_class or p.kind is p.KEYWORD_ONLY}
    for name, parameter in accepted.items():
        if parameter.default is parameter.empty and name not in spec.options:
            raise UserError(f"{spec.name!r} needs an option: write {spec.name}({name}=...).")
    if not spec.options:
        return {}
    hints = get_type_hints(target.__init__ if is_class else target, include_extras=True)
    config = ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True)
    checked = {}
    for name, value in spec.options.items():
        if name not in accepted:
            raise unknown(f"option of {spec.name}", name, accepted)
        try:
            checked[name] = TypeAdapter(hints.get(name, Any), config=config).validate_python(value)
        except ValidationError as error:
            reason = error.errors()[0]["msg"]
            raise UserError(f"Bad option {name}={value!r} of {spec.name!r}. {reason}.") from None
    return checked
