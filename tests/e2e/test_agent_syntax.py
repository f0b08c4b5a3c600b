"""The agent's handling of source, which must work from Python 3.8 on. None of these needs PyTorch."""

import ast
import json
import subprocess

import pytest
from harness import PYTHON, ROOT

pytestmark = pytest.mark.oldest

GRAMMAR = r'''
from .. import a as b, c
@d.e(1)
async def f(g, /, h: int = 1, *i, j, k=2, **l) -> None:
    """One line,
    and another."""
    global m, n
    async with o as (p, q), r:
        async for s in t:
            del s[1:2, ..., ::3], s[(*u,)], s[v,], s[()]
        else:
            w: list = [await x async for x in (yield) if (y := x) if not x]
    try:
        raise z from None
    except (A, B) as error:
        assert (lambda *, C=1: C)(), (yield from D)
    except:
        return
    else:
        E **= (-1) ** -2 ** (3 * 4) - (5 - 6) + (1).real + 1e999j
    finally:
        pass
class F(G, metaclass=H):
    while (I or J) and (K if L else M) < (N < O) not in {**P, 1: {*Q}}:
        if R:
            break
        elif S:
            continue
        else:
            T = U, *V = f"{W['x']!r:>{X}} {{'\n\"}} { {1} } {(lambda: 0)} {f'{Y}'}", b"inf", {k: v for k, v in Z}
'''


def ask(expression, text):
    program = f"import ast, json, sys; from torchtriage_agent import syntax, unparsing; print(json.dumps({expression}))"
    environment = {"PYTHONPATH": str(ROOT / "src/agent"), "PYTHONDONTWRITEBYTECODE": "1"}
    return json.loads(subprocess.check_output([PYTHON, "-c", program], input=text, env=environment, text=True))


@pytest.mark.parametrize("source", ["grammar", "agent"])
def test_text_written_for_python_3_8_means_what_was_read(source):
    texts = [GRAMMAR] if source == "grammar" else [file.read_text() for file in ROOT.glob("src/agent/**/*.py")]
    written = ask("[unparsing.unparse_3_8(ast.parse(text)) for text in json.load(sys.stdin)]", json.dumps(texts))
    for text, again in zip(texts, written, strict=True):
        assert ast.dump(ast.parse(again, feature_version=(3, 8))) == ast.dump(ast.parse(text))


def test_imported_names_and_keywords_have_places_and_the_standard_library_is_no_package():
    text = "import torch\nimport heapq, os.path as é\nimport sympy\nf(a, k=(1 + 2) * 3, **(b or c))[1:, d]\n"
    parsed = ask("syntax.parse(sys.stdin.read())", text)
    places = [node for node in parsed["nodes"] if node["type"] in ("alias", "keyword")]
    texts = [parsed["text"].encode()[node["begin"] : node["end"]].decode() for node in places]
    assert texts[:5] == ["heapq", "os.path as é", "torch", "sympy", "k=(1 + 2) * 3"]
    assert texts[5] in ("**(b or c)", "**b or c")
    assert [package.partition("==")[0] for package in parsed["packages"]] == ["sympy"]
