"""How named inputs become a callable's arguments."""

import inspect
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ...tensors.spec import Values

_KINDS = inspect.Parameter


class Way(NamedTuple):
    """One way to call it."""

    form: str
    """'names', 'positions', 'list' or 'dictionary'."""
    as_tensors: bool
    keywords: dict[str, str]
    """For 'names' and 'positions': the parameter that each input goes to, where that is known."""
    order: Sequence[str] = ()

    @property
    def trait(self) -> str:
        return f"called with {self.form} of {'tensors' if self.as_tensors else 'arrays'}"

    def arguments(self, values: Values) -> tuple[Sequence[Any], Values]:
        if self.form == "names":
            return (), {self.keywords[name]: value for name, value in values.items()}
        listed = [values[name] for name in self.order]
        return listed if self.form == "positions" else [listed if self.form == "list" else values], {}


def _signature(model: Any) -> inspect.Signature:
    model = getattr(model, "_orig_mod", model)  # under torch.compile
    target = getattr(model, "forward", model)
    if schema := getattr(target, "schema", None):  # TorchScript
        default = {True: None, False: _KINDS.empty}
        return inspect.Signature(
            [
                _KINDS(
                    each.name.replace(".", "_"), _KINDS.POSITIONAL_OR_KEYWORD, default=default[each.has_default_value()]
                )
                for each in schema.arguments[1:]
            ]
        )
    try:
        return inspect.signature(target)
    except (TypeError, ValueError):
        return inspect.signature(lambda *_: None)


def parameters_of(model: Any) -> list[str]:
    return list(_signature(model).parameters)


def ways_to_call(model: Any, names: Sequence[str]) -> Iterator[Way]:
    """Those that its parameters allow, with the likeliest first."""
    signature = _signature(model)
    kinds = {name: each.kind for name, each in signature.parameters.items()}
    by_name = [name for name in kinds if kinds[name] in (_KINDS.POSITIONAL_OR_KEYWORD, _KINDS.KEYWORD_ONLY)]
    by_place = [name for name in kinds if kinds[name] in (_KINDS.POSITIONAL_OR_KEYWORD, _KINDS.POSITIONAL_ONLY)]
    strangers = [name for name in names if name not in by_name]
    required = [name for name in by_name if name not in names and signature.parameters[name].default is _KINDS.empty]
    same = {name: name for name in names}
    ways = []
    if len(strangers) == len(required):
        keywords = same | dict(zip(strangers, required, strict=True))
        ways.append(Way("names", False, keywords))
        inputs, first = {parameter: name for name, parameter in keywords.items()}, by_place[: len(names)]
        if inputs.keys() == set(first):  # torch.export's module shows names, but takes only positions
            ways.append(Way("positions", False, keywords, [inputs[parameter] for parameter in first]))
    # An exporter names the arguments in their order. An input must never land on the place of another's name.
    elif all(name in strangers or by_place[place : place + 1] == [name] for place, name in enumerate(names)):
        ways.append(Way("positions", False, dict(zip(names, by_place, strict=False)), names))
    if strangers and len(strangers) != len(required):
        ways.insert(len(ways) if by_place else 0, Way("names", False, same))
    if len(strangers) == len(names):
        ways.append(Way("dictionary", False, {}))
    for way in ways:
        positional, keywords = way.arguments(same)
        try:
            signature.bind(*positional, **keywords)
        except TypeError:
            continue
        yield way


def way_to_call_keras(model: Any, names: Sequence[str]) -> Way:
    """It takes one argument, in the structure that it was built with."""
    if isinstance(getattr(model, "input", None), dict):
        return Way("dictionary", False, {})
    own = [each.name for each in getattr(model, "inputs", None) or ()]
    if sorted(own) == sorted(names) and len(names) > 1:
        return Way("list", False, {}, own)
    return Way("list" if len(names) > 1 else "positions", False, dict(zip(names, own, strict=False)), names)
