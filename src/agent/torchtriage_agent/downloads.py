"""Prints the bytes that the files in one of pip's installation reports take."""

from __future__ import annotations

import json
import sys
import urllib.request


def size_of(url: str) -> int:
    with urllib.request.urlopen(urllib.request.Request(url, method="HEAD"), timeout=60) as answer:
        return int(answer.headers["Content-Length"])


def main() -> None:
    with open(sys.argv[1], "rb") as file:
        print(sum(size_of(package["download_info"]["url"]) for package in json.load(file)["install"]))
