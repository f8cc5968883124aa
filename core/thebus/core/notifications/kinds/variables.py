"""What can be told about a template without running it."""

from collections.abc import Iterator
from inspect import signature
from typing import Any

from liquid import Node
from liquid.builtin.expressions import FilteredExpression, KeywordArgument, Path
from liquid.builtin.expressions.filtered import Filter
from liquid.builtin.tags.for_tag import BreakNode, ContinueNode, ForNode

from thebus.core.notifications.kinds.liquid_filters import FOR_READER
from thebus.core.notifications.kinds.sandbox import FILTERS, children, expressions_of, nodes_in

Schema = dict[str, Any]
# The schemas that may describe a value. With none, it may hold anything.
Shape = list[Any]

RECIPIENT: Schema = {
    "properties": {
        name: {"properties": {}} for name in ("id", "name", "locale", "timeZone", "tenantId")
    }
}


def reads_recipient(root: Node) -> bool:
    # In `{{ [name] }}` the variable is not known until it runs.
    return any(
        isinstance(path, Path) and (isinstance(path.head(), Path) or path.head() == "recipient")
        for node in nodes_in(root)
        for path in expressions_of(node)
    )


def filter_mistakes(root: Node) -> Iterator[str]:
    for node in nodes_in(root):
        for expression in expressions_of(node):
            if isinstance(expression, FilteredExpression):
                yield from filter(None, map(call_mistake, expression.filters or ()))


def call_mistake(call: Filter) -> str | None:
    if call.name not in FILTERS:
        return f"there is no filter {call.name}" + ("; use datetime" if call.name == "date" else "")
    named = {arg.name: None for arg in call.args if isinstance(arg, KeywordArgument)}
    count = 1 + (call.name in FOR_READER) + len(call.args) - len(named)
    if "environment" in named:  # Liquid's own way into its filters
        return f"the filter {call.name} has no argument environment"
    try:
        signature(FILTERS[call.name]).bind(*[None] * count, **named)
    except TypeError as error:
        return f"the filter {call.name} has the wrong arguments: {error}"
    return None


class Variables:
    """Follows a template's variables through the kind's schema, into loops too."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema

    def mistakes(self, root: Node) -> Iterator[str]:
        scope: dict[str, Shape] = {"payload": [self._schema], "recipient": [RECIPIENT]}
        scope |= {name: [] for node in nodes_in(root) for name in node.template_scope()}
        return self._visit(root, scope)

    def _visit(self, node: Node, scope: dict[str, Shape]) -> Iterator[str]:
        if isinstance(node, BreakNode | ContinueNode) and "forloop" not in scope:
            yield f"{node.token.value} is outside any loop"
        for path in expressions_of(node):
            if isinstance(path, Path) and self._shape(path, scope) is None:
                if path.head() not in scope:
                    yield f"there is no variable {path.head()}; start with payload or recipient"
                elif path.head() == "recipient":
                    yield f"{path} is unknown; recipient has {', '.join(RECIPIENT['properties'])}"
                else:
                    yield f"{path} is not in the kind's schema"
        inner = scope | {name: [] for name in node.block_scope()}
        if isinstance(node, ForNode) and isinstance(over := node.expression.iterable, Path):
            inner[node.expression.identifier] = self._step(self._shape(over, scope) or [], 0) or []
        for child in children(node):
            yield from self._visit(child, inner)

    def _shape(self, path: Path, scope: dict[str, Shape]) -> Shape | None:
        """None if there can be no such value."""
        head, *rest = path.path
        shape = scope.get(head) if isinstance(head, str) else []
        for segment in rest:
            shape = shape and self._step(shape, segment)
        return shape

    def _step(self, shape: Shape, segment: object) -> Shape | None:
        schemas = self._expand(shape)
        listed = [each["properties"] for each in schemas if "properties" in each]
        if isinstance(segment, str) and (found := [p[segment] for p in listed if segment in p]):
            return found
        if isinstance(segment, int) or segment in ("first", "last"):
            if any("prefixItems" in each for each in schemas):
                return []
            return [each["items"] for each in schemas if "items" in each]
        if isinstance(segment, Path) or segment == "size" or not listed:
            return []
        is_open = any(s.get("additionalProperties") or s.get("patternProperties") for s in schemas)
        return [] if is_open else None

    def _expand(self, shape: Shape) -> list[Schema]:
        """These schemas, with all that they refer to or combine."""
        seen: dict[int, Schema] = {}
        waiting = list(shape)
        while waiting:
            schema = waiting.pop()
            if isinstance(schema, dict) and id(schema) not in seen:
                seen[id(schema)] = schema
                waiting += [schema.get("then"), schema.get("else"), self._target(schema)]
                for keyword in ("allOf", "anyOf", "oneOf"):
                    waiting += schema.get(keyword, ())
        return list(seen.values())

    def _target(self, schema: Schema) -> object:
        start, *keys = schema.get("$ref", "").split("/")
        target: object = self._schema if start == "#" else None
        for key in keys:
            name = key.replace("~1", "/").replace("~0", "~")
            target = target.get(name) if isinstance(target, dict) else None
        return target
