"""Turns syntax back into text. Python 3.8 has no ast.unparse, so its grammar is written out here."""

from __future__ import annotations

import ast
from typing import Any, Iterable, Iterator

# How tightly an expression binds. One that binds less than its place asks for gets parentheses.
YIELD, TEST, OR, AND, NOT, COMPARE, BIT_OR, BIT_XOR, BIT_AND, SHIFT, SUM, TERM, SIGN, POWER, AWAIT, ATOM = range(16)
OPERATORS = {
    "Or": ("or", OR),
    "And": ("and", AND),
    "Not": ("not ", NOT),
    "BitOr": ("|", BIT_OR),
    "BitXor": ("^", BIT_XOR),
    "BitAnd": ("&", BIT_AND),
    "LShift": ("<<", SHIFT),
    "RShift": (">>", SHIFT),
    "Add": ("+", SUM),
    "Sub": ("-", SUM),
    "Mult": ("*", TERM),
    "MatMult": ("@", TERM),
    "Div": ("/", TERM),
    "FloorDiv": ("//", TERM),
    "Mod": ("%", TERM),
    "UAdd": ("+", SIGN),
    "USub": ("-", SIGN),
    "Invert": ("~", SIGN),
    "Pow": ("**", POWER),
}
ORDERINGS = {"Eq": "==", "NotEq": "!=", "Lt": "<", "LtE": "<=", "Gt": ">", "GtE": ">="}
COMPARISONS = {**ORDERINGS, "Is": "is", "IsNot": "is not", "In": "in", "NotIn": "not in"}
BRACKETS = {"List": "[]", "Set": "{}", "ListComp": "[]", "SetComp": "{}", "DictComp": "{}", "GeneratorExp": "()"}
QUOTES = ("'", '"', "'''", '"""')


def unparse(node: ast.AST) -> str:
    return getattr(ast, "unparse", unparse_3_8)(node)


def unparse_3_8(node: Any) -> str:
    if isinstance(node, ast.expr):
        return _text(node)
    statements = node.body if isinstance(node, ast.Module) else [node]
    return "\n".join(line for statement in statements for line in _lines(statement)).lstrip("\n")


def _kind(node: Any) -> str:
    return type(node).__name__


def _text(node: Any, least: int = TEST) -> str:
    text, binding = _operation(node) or (_atom(node), ATOM)
    return text if binding >= least else f"({text})"


def _listed(nodes: Iterable[Any]) -> str:
    return ", ".join(map(_text, nodes))


def _after(prefix: str, node: Any) -> str:
    return "" if node is None else prefix + _text(node)


def _operation(node: Any) -> tuple[str, int] | None:
    kind = _kind(node)
    if kind in ("BoolOp", "UnaryOp", "BinOp"):
        sign, binding = OPERATORS[_kind(node.op)]
        if kind == "BoolOp":
            return f" {sign} ".join(_text(value, binding + 1) for value in node.values), binding
        if kind == "UnaryOp":
            return sign + _text(node.operand, binding), binding
        left, right = (binding + 1, binding) if binding == POWER else (binding, binding + 1)
        return f"{_text(node.left, left)} {sign} {_text(node.right, right)}", binding
    if kind == "Compare":
        rest = (f" {COMPARISONS[_kind(op)]} {_text(value, BIT_OR)}" for op, value in zip(node.ops, node.comparators))
        return _text(node.left, BIT_OR) + "".join(rest), COMPARE
    if kind == "IfExp":
        return f"{_text(node.body, OR)} if {_text(node.test, OR)} else {_text(node.orelse)}", TEST
    if kind == "Lambda":
        return f"lambda {_parameters(node.args)}".rstrip() + ": " + _text(node.body), TEST
    if kind == "Await":
        return "await " + _text(node.value, ATOM), AWAIT
    if kind in ("Yield", "YieldFrom"):
        return ("yield" if kind == "Yield" else "yield from") + _after(" ", node.value), YIELD
    return None


def _atom(node: Any) -> str:
    kind = _kind(node)
    if kind == "Name":
        return node.id
    if kind == "Constant":
        number = isinstance(node.value, (float, complex))
        return "..." if node.value is ... else repr(node.value).replace("inf", "1e309" if number else "inf")
    if kind == "Attribute":
        whole_number = isinstance(node.value, ast.Constant) and type(node.value.value) is int
        return f"{_text(node.value, ATOM + whole_number)}.{node.attr}"
    if kind == "Call":
        return f"{_text(node.func, ATOM)}({_listed([*node.args, *node.keywords])})"
    if kind == "keyword":
        return (f"{node.arg}=" if node.arg else "**") + _text(node.value)
    if kind == "Starred":
        return "*" + _text(node.value, BIT_OR)
    if kind == "NamedExpr":
        return f"({_text(node.target)} := {_text(node.value)})"
    if kind == "Subscript":
        return f"{_text(node.value, ATOM)}[{_index(node.slice)}]"
    if kind == "Index":
        return _text(node.value)
    if kind == "Slice":
        return _after("", node.lower) + ":" + _after("", node.upper) + _after(":", node.step)
    if kind == "Tuple":
        return f"({_listed(node.elts)}{',' * (len(node.elts) == 1)})"
    if kind == "Dict":
        pairs = zip(node.keys, node.values)
        return "{" + ", ".join(f"{_text(k)}: {_text(v)}" if k else "**" + _text(v, BIT_OR) for k, v in pairs) + "}"
    if kind == "JoinedStr":
        return _f_string(node)
    opening, closing = BRACKETS[kind][0], BRACKETS[kind][1]
    if kind in ("List", "Set"):
        return opening + _listed(node.elts) + closing
    text = f"{_text(node.key)}: {_text(node.value)}" if kind == "DictComp" else _text(node.elt)
    for loop in node.generators:
        text += f"{' async' * loop.is_async} for {_text(loop.target)} in {_text(loop.iter, OR)}"
        text += "".join(" if " + _text(condition, OR) for condition in loop.ifs)
    return opening + text + closing


def _index(node: Any) -> str:
    node = node.value if _kind(node) == "Index" else node
    items = node.dims if _kind(node) == "ExtSlice" else node.elts if isinstance(node, ast.Tuple) else ()
    if not items or any(isinstance(item, ast.Starred) for item in items):
        return _text(node)
    return _listed(items) + "," * (len(items) == 1)


def _f_string_pieces(node: Any) -> Iterator[tuple[str, bool]]:
    """Each with whether it is code, in which nothing can be escaped."""
    for part in node.values:
        if isinstance(part, ast.Constant):
            yield str(part.value).replace("{", "{{").replace("}", "}}"), False
            continue
        code = _text(part.value, OR)
        yield "{" + " " * code.startswith("{") + code + ("" if part.conversion < 0 else f"!{part.conversion:c}"), True
        if part.format_spec:
            yield ":", True
            yield from _f_string_pieces(part.format_spec)
        yield "}", True


def _f_string(node: Any) -> str:
    pieces = list(_f_string_pieces(node))
    possible = [quote for quote in QUOTES if not any(is_code and quote in text for text, is_code in pieces)]
    quote = min(possible, key=lambda quote: (len(quote), any(quote in text for text, _ in pieces)))

    def escaped(text: str) -> str:
        return "".join("\\" + letter if letter == quote[0] else repr(letter)[1:-1] for letter in text)

    return "f" + quote + "".join(text if is_code else escaped(text) for text, is_code in pieces) + quote


def _parameters(node: Any) -> str:
    def one(parameter: Any, default: Any = None) -> str:
        return parameter.arg + _after(": ", parameter.annotation) + _after("=", default)

    positional = [*node.posonlyargs, *node.args]
    texts = list(map(one, positional, [None] * (len(positional) - len(node.defaults)) + node.defaults))
    if node.posonlyargs:
        texts.insert(len(node.posonlyargs), "/")
    if node.vararg or node.kwonlyargs:
        texts.append("*" + (one(node.vararg) if node.vararg else ""))
    texts += map(one, node.kwonlyargs, node.kw_defaults)
    return ", ".join(texts + (["**" + one(node.kwarg)] if node.kwarg else []))


def _lines(node: Any) -> Iterator[str]:
    if not hasattr(node, "body"):
        yield _simple_statement(node)
        return
    if hasattr(node, "decorator_list"):
        yield ""
        yield from ("@" + _text(decorator) for decorator in node.decorator_list)
    for heading, body in _clauses(node):
        if body:
            yield heading + ":"
            yield from (line and "    " + line for statement in body for line in _lines(statement))


def _clauses(node: Any) -> Iterator[tuple[str, list[Any]]]:
    kind = _kind(node).replace("Async", "")
    prefix = "" if kind == _kind(node) else "async "
    if kind == "FunctionDef":
        heading = f"def {node.name}({_parameters(node.args)}){_after(' -> ', node.returns)}"
    elif kind == "ClassDef":
        bases = _listed([*node.bases, *node.keywords])
        heading = f"class {node.name}({bases})" if bases else f"class {node.name}"
    elif kind == "For":
        heading = f"for {_text(node.target)} in {_text(node.iter)}"
    elif kind == "With":
        items = (_text(item.context_expr) + _after(" as ", item.optional_vars) for item in node.items)
        heading = "with " + ", ".join(items)
    else:
        heading = kind.lower() + _after(" ", getattr(node, "test", None))
    yield prefix + heading, node.body
    while kind == "If" and [_kind(statement) for statement in node.orelse] == ["If"]:
        node = node.orelse[0]
        yield "elif " + _text(node.test), node.body
    for handler in getattr(node, "handlers", ()):
        yield "except" + _after(" ", handler.type) + (f" as {handler.name}" if handler.name else ""), handler.body
    yield "else", getattr(node, "orelse", [])
    yield "finally", getattr(node, "finalbody", [])


def _simple_statement(node: Any) -> str:
    kind = _kind(node)
    if kind == "Expr":
        return _text(node.value, YIELD)
    if kind == "Assign":
        return " = ".join(map(_text, (*node.targets, node.value)))
    if kind == "AugAssign":
        return f"{_text(node.target)} {OPERATORS[_kind(node.op)][0]}= {_text(node.value)}"
    if kind == "AnnAssign":
        return _text(node.target) + _after(": ", node.annotation) + _after(" = ", node.value)
    if kind == "Delete":
        return "del " + _listed(node.targets)
    if kind == "Raise":
        return "raise" + _after(" ", node.exc) + _after(" from ", node.cause)
    if kind == "Assert":
        return "assert " + _text(node.test) + _after(", ", node.msg)
    if kind in ("Import", "ImportFrom"):
        source = f"from {'.' * node.level}{node.module or ''} " if kind == "ImportFrom" else ""
        return source + "import " + ", ".join(a.name + (f" as {a.asname}" if a.asname else "") for a in node.names)
    if kind in ("Global", "Nonlocal"):
        return f"{kind.lower()} {', '.join(node.names)}"
    return kind.lower() + _after(" ", getattr(node, "value", None))  # return, pass, break and continue
