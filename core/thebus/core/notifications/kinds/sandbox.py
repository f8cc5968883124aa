"""Liquid cut down to what is safe, with escaping at the output and a price on all work.

Liquid's own limits miss filters, ranges and loops that follow each other. Work is counted in steps
of about a microsecond rather than timed, so a busy machine gives the same result as an idle one.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from io import StringIO
from typing import Any, TextIO

from liquid import BlockNode, BoundTemplate, Environment, Expression, Node, RenderContext, Token
from liquid.builtin.content import ContentNode
from liquid.builtin.expressions.primitive import RangeLiteral
from liquid.builtin.output import Output, OutputNode
from liquid.builtin.tags.echo_tag import EchoTag
from liquid.exceptions import LiquidError
from liquid.undefined import UNDEFINED
from liquid.utils import ReadOnlyChainMap

from thebus.core.notifications.kinds.liquid_filters import (
    FOR_READER,
    MAX_DIGITS,
    PLAIN,
    Reader,
    RefusalError,
    as_text,
    marked,
    to_json,
)

MAX_OUTPUT = 256 * 1024
MAX_STEPS = 30_000
MAX_TAGS = 2000
TOO_LONG = f"the result is over {MAX_OUTPUT // 1024} KiB"

TAGS = """# assign break capture case comment continue cycle decrement echo for if increment liquid
    unless with content illegal output"""
BUILT_IN = """abs append at_least at_most capitalize ceil compact concat default divided_by downcase
    find find_index first floor has index last lstrip map minus modulo plus prepend reject remove
    remove_first remove_last replace replace_first replace_last reverse round rstrip size slice sort
    sort_natural split squish strip strip_html strip_newlines sum times truncate truncatewords
    upcase url_decode where"""

# A filter costs its fee, and a step for so many characters of its input.
FEES = {"currency": 30, "datetime": 100, "decimal": 30, "plural": 10, "strip_html": 10}
CHARACTERS_PER_STEP = {"strip_html": 1} | dict.fromkeys(
    ("default", "first", "last", "size", "slice", "truncate"), 256
)
# These may use their arguments anew at every character or item.
MULTIPLYING = ("join", "map", "remove_last", "replace", "replace_last")


def bulk(value: object) -> int:
    """About how many characters of text would take as long to go through."""
    if isinstance(value, str):
        return len(value)
    if isinstance(value, (list, dict, tuple)):
        return 4 * len(to_json(value))
    return 64 * len(value) if isinstance(value, range) else 0


class Run(RenderContext):
    """One rendering of one field."""

    __slots__ = ("reader", "steps")

    def __init__(
        self, template: BoundTemplate, values: Mapping[str, object], reader: Reader, steps: int
    ) -> None:
        super().__init__(template)
        # Without Liquid's `now`, which is this machine's wall clock.
        self.scope = ReadOnlyChainMap(self.locals, values, self.counters)
        self.reader = reader
        self.steps = steps

    def spend(self, steps: int) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise RefusalError("it takes too much work: shorten its loops, or its values")

    def get(self, path: list[Any], *, token: Token | None, default: object = UNDEFINED) -> object:
        value = super().get(path, token=token, default=default)
        self.spend(bulk(value) // 256)
        return value

    def get_item(self, obj: Any, key: Any) -> Any:
        if type(obj) is dict and type(key) is str and key in obj:
            return obj[key]
        return super().get_item(obj, key)

    def get_buffer(self, buf: TextIO | None = None) -> StringIO:
        return Page(self)

    def filter(self, name: str, token: Token | None) -> Callable[..., object]:
        return partial(self._apply, name)

    def _apply(self, name: str, value: object, /, *given: object, **named: object) -> object:
        own, others = bulk(value), sum(map(bulk, (*given, *named.values())))
        self.spend(FEES.get(name, 3) + (own + others) // CHARACTERS_PER_STEP.get(name, 16))
        if name in MULTIPLYING:
            self.spend(own * others // 128)
        # Liquid's filters would write a null argument as "None".
        arguments = [self.env.undefined("") if each is None else each for each in given]
        reader = (self.reader,) if name in FOR_READER else ()
        try:
            result = FILTERS[name](*reader, value, *arguments, **named)
        except RefusalError as refusal:
            raise RefusalError(f"the filter {name} {refusal}") from None
        except Exception:
            raise RefusalError(f"the filter {name} cannot use the values it was given") from None
        if name == "times" and isinstance(result, int) and abs(result) >= 10**MAX_DIGITS:
            raise RefusalError(f"the filter times made a number of over {MAX_DIGITS} digits")
        return result


class Page(StringIO):
    """Takes all output, and escapes whatever is not marked as the author's own."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._plain: list[str] = []
        self._escaped: list[str] = []
        self._size = 0

    def write(self, text: str, /) -> int:
        if len(text) > MAX_OUTPUT:
            raise RefusalError(TOO_LONG)
        self._plain.append(text)
        if self._run.reader.escape:
            text = self._run.reader.escaped(text)
            self._run.spend(len(text) // 32)
            self._escaped.append(text)
        self._size += len(text)
        if self._size > MAX_OUTPUT:
            raise RefusalError(TOO_LONG)
        return len(text)

    def getvalue(self) -> str:
        """One value alone stays that value; anything more is marked with its escaped form."""
        if len(self._plain) == 1:
            return self._plain[0]
        plain = "".join(self._plain)
        return marked(plain, "".join(self._escaped)) if self._escaped else plain


class Value(OutputNode):
    def render_to_output(self, context: RenderContext, buffer: TextIO) -> int:
        assert isinstance(context, Run)
        value = self.expression.evaluate(context)
        if isinstance(value, (list, range)):
            context.spend(bulk(value) // 16)
        return buffer.write(as_text(value))


class ValueTag(Output):
    node_class = Value


class EchoValueTag(EchoTag):
    node_class = Value  # type: ignore[assignment]


class Toll(Node):
    """Stands first in a block, and pays for it each time that it runs."""

    def __init__(self, block: BlockNode) -> None:
        super().__init__(block.token)
        self._steps = 2 + sum(map(self._price, block.nodes))

    @classmethod
    def _price(cls, node: Node) -> int:
        if isinstance(node, BlockNode):
            return 0
        own = sum(2 + len(str(expression)) // 8 for expression in node.expressions())
        inner = [cls._price(child) for child in children(node)]
        return 1 + len(node.token.value) // 256 + own + (5 + sum(inner) if inner else 0)

    def render_to_output(self, context: RenderContext, buffer: TextIO) -> int:
        assert isinstance(context, Run)
        context.spend(self._steps)
        return 0


class PaidRange(RangeLiteral):
    __slots__ = ()

    def evaluate(self, context: RenderContext) -> range:
        assert isinstance(context, Run)
        numbers = super().evaluate(context)
        context.spend((numbers.stop - numbers.start) // 8)
        return numbers


LIQUID = Environment(extra=True)
LIQUID.add_tag(ValueTag)
LIQUID.add_tag(EchoValueTag)
LIQUID.tags = {name: LIQUID.tags[name] for name in TAGS.split()}
STATIC = RenderContext(LIQUID.from_string(""))
FILTERS = {name: STATIC.filter(name, None) for name in BUILT_IN.split()} | PLAIN | FOR_READER


def children(node: Node) -> list[Node]:
    return list(node.children(STATIC, include_partials=False))


def nodes_in(node: Node) -> Iterator[Node]:
    yield node
    for child in children(node):
        yield from nodes_in(child)


def expressions_of(node: Node) -> Iterator[Expression]:
    """The node's own expressions, and those inside them."""
    waiting = list(node.expressions())[::-1]
    while waiting:
        yield (expression := waiting.pop())
        waiting += list(expression.children())[::-1]


def check_delimiters(source: str) -> None:
    """Liquid's lexer takes quadratic time over these."""
    if source.count("{{") + source.count("{%") > MAX_TAGS:
        raise RefusalError(f"it has over {MAX_TAGS} tags and values")
    for opening, closing in (("{{", "}}"), ("{%", "%}")):
        if source.rfind(opening) > source.rfind(closing):
            raise RefusalError(f"a {opening} has no {closing}")
    if re.search(r"\{[{%]-?\s{200}", source):
        raise RefusalError("a tag starts with 200 spaces or more")
    for name in ("raw", "doc"):
        if re.findall(rf"\{{%-?\s*(end)?{name}\s*-?%\}}", source)[-1:] == [""]:
            raise RefusalError(f"a {name} tag has no end{name}")


class Program:
    """One field's source, parsed. `trim` drops the white space around its tags."""

    def __init__(self, source: str, *, trim: bool = False) -> None:
        check_delimiters(source)
        try:
            self._template = LIQUID.from_string(source)
            self.root = BlockNode(Token("block", "", 0, source), self._template.nodes)
            for node in list(nodes_in(self.root)):
                self._prepare(node, trim)
        except LiquidError as error:
            raise RefusalError(f"{error.message}{line_of(error.token)}") from None
        except RecursionError:
            raise RefusalError("an expression is too long") from None

    def _prepare(self, node: Node, trim: bool) -> None:
        if isinstance(node, ContentNode):
            text = node.text.strip() if trim else node.text
            node.text = marked(text, text)
        elif isinstance(node, BlockNode):
            if trim:
                node.nodes = [n for n in node.nodes if not (isinstance(n, ContentNode) and n.blank)]
            node.nodes = [Toll(node), *node.nodes]
        for expression in expressions_of(node):
            if isinstance(expression, RangeLiteral):
                # Liquid has no hook for ranges, and walks one before it checks a loop's length.
                expression.__class__ = PaidRange

    def run(self, values: Mapping[str, object], reader: Reader, steps: int) -> tuple[str, int]:
        """The text, which may be `Marked`, and the steps that are left."""
        run = Run(self._template, values, reader, steps)
        page = Page(run)
        try:
            for node in self.root.nodes:
                node.render_to_output(run, page)
        except RefusalError:
            raise
        except Exception as error:
            # Liquid's and Python's own messages may quote the payload.
            line = line_of(getattr(error, "token", None) or node.token)
            raise RefusalError(f"a tag cannot use the values it was given{line}") from None
        return page.getvalue(), run.steps


def line_of(token: Token | None) -> str:
    if token is None or token.start_index < 0:
        return ""
    line = token.source.count("\n", 0, token.start_index) + 1
    return f" (line {line})"
