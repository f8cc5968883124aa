"""What can be told about a template without running it."""

from collections.abc import Iterator
from inspect import signature
from typing import Any

from liquid import Node
from liquid.builtin.expressions import FilteredExpression, KeywordArgument, Path
from liquid.builtin.expressions.filtered import Filter
from liquid.builtin.expressions.primitive import Literal
from liquid.builtin.tags.for_tag import BreakNode, ContinueNode, ForNode

from thebus.core.notifications.kinds.liquid_filters import FOR_READER, Reader, RefusalError
from thebus.core.notifications.kinds.sandbox import FILTERS, children, expressions_of, nodes_in

Schema = dict[str, Any]

ANYTHING: Schema = {}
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
    if call.name in ("currency", "datetime", "decimal"):
        literals = [arg.value.value for arg in call.args if isinstance(arg.value, Literal)]
        try:
            if len(literals) == len(call.args):
                FOR_READER[call.name](Reader("en", "UTC", None), 1, *literals)
        except RefusalError as error:
            return f"the filter {call.name} {error}"
    return None


def variable_mistakes(root: Node, schema: Schema) -> Iterator[str]:
    """Follows a template's variables through the kind's schema, into loops too."""
    assigned = {str(name): ANYTHING for node in nodes_in(root) for name in node.template_scope()}
    return visit(root, {"payload": schema, "recipient": RECIPIENT, **assigned})


def visit(node: Node, scope: dict[str, Schema]) -> Iterator[str]:
    if isinstance(node, BreakNode | ContinueNode) and "forloop" not in scope:
        yield f"{node.token.value} is outside any loop"
    for path in expressions_of(node):
        if isinstance(path, Path) and schema_at(path, scope) is None:
            if path.head() not in scope:
                yield f"there is no variable {path.head()}; start with payload or recipient"
            elif path.head() == "recipient":
                yield f"{path} is unknown; recipient has {', '.join(RECIPIENT['properties'])}"
            else:
                yield f"{path} is not in the kind's schema"
    inner = scope | dict.fromkeys(node.block_scope(), ANYTHING)
    if isinstance(node, ForNode) and isinstance(over := node.expression.iterable, Path):
        array = schema_at(over, scope) or ANYTHING
        inner[node.expression.identifier] = schema_of(array, 0) or ANYTHING
    for child in children(node):
        yield from visit(child, inner)


def schema_at(path: Path, scope: dict[str, Schema]) -> Schema | None:
    """None if there can be no such value."""
    head, *rest = path.path
    schema = scope.get(head) if isinstance(head, str) else ANYTHING
    for segment in rest:
        schema = schema and schema_of(schema, segment)
    return schema


def schema_of(parent: Schema, segment: object) -> Schema | None:
    listed = parent.get("properties")
    if listed and isinstance(segment, str) and segment in listed:
        found = listed[segment]
    elif isinstance(segment, int) or segment in ("first", "last"):
        found = parent.get("items")
    elif isinstance(segment, Path) or segment == "size" or listed is None:
        found = ANYTHING
    elif (found := parent.get("additionalProperties", False)) is False:
        return None
    return found if isinstance(found, dict) else ANYTHING
