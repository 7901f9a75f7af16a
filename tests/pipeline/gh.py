#!/usr/bin/env python3
"""Stands in for `gh`, with github.json beside it for GitHub. The real one must take the same arguments."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

here = Path(__file__).parent
subprocess.run([os.environ["REAL_GH"], *sys.argv[1:], "--help"], check=True, stdout=subprocess.DEVNULL)
parser = argparse.ArgumentParser()
parser.add_argument("words", nargs="+")
for option in ("json", "head", "state", "base", "title", "body-file"):
    parser.add_argument(f"--{option}")
given = parser.parse_args()
github = json.loads((here / "github.json").read_text())
command = given.words[:2]
if command == ["issue", "view"]:
    print(json.dumps({field: github["issue"][field] for field in given.json.split(",")}))
elif command == ["issue", "comment"]:
    github["issue"]["comments"].append({"body": sys.stdin.read()})
elif command == ["pr", "list"]:
    print(json.dumps([pull for pull in github["pulls"] if pull["head"] == given.head]))
elif command == ["pr", "create"]:
    url = f"https://github.invalid/pull/{len(github['pulls']) + 1}"
    pull = {"url": url, "head": given.head, "base": given.base, "title": given.title, "body": sys.stdin.read()}
    github["pulls"].append(pull)
    print(url)
(here / "github.json").write_text(json.dumps(github))
if command == ["pr", "create"]:
    subprocess.run(["sh", "-c", os.environ.get("AFTER_PULL_REQUEST", "")], check=True)
