"""Prints the agent's parse of stdin in a form that source_test.cpp reads without a JSON library."""

import sys

from torchtriage_agent.syntax import parse

parsed = parse(sys.stdin.read())
for node in parsed["nodes"]:
    place = node["parent"], node["type"], node["field"] or "-", node["begin"], node["end"], node["line"]
    print(*place, node.get("name") or "-", int(node.get("stored", 0)), int(node.get("statement", 0)))
print("TEXT", parsed["text"], sep="\n", end="")
