"""Finds the examples of a Markdown page, and runs them.

An example is a `python` block, or an `sh` block of nothing but opscope commands that end by
themselves. The examples of a page run in order, with the files and names of `sample_inputs.py`.
To leave one out, put `<!-- not run: WHY -->` on the line before its fence.
"""

import re
import shlex
import textwrap
from dataclasses import dataclass

from opscope._cli.main import main

_BLOCK = re.compile(
    r"^(?P<mark> *<!-- not run: .+ -->\n+)?"
    r" *(?P<fence>`{3,})(?P<language>\w*).*\n(?P<code>(?:.*\n)*?) *(?P=fence) *$",
    re.MULTILINE,
)
_ENDLESS = ("run", "top", "metrics", "ship")


@dataclass(frozen=True)
class Example:
    language: str
    code: str
    line: int  # of the code's start

    def commands(self):
        lines = self.code.replace("\\\n", " ").splitlines()
        return [words for line in lines if (words := shlex.split(line, comments=True))]


def examples_in(text):
    found = []
    for block in _BLOCK.finditer(text):
        line = text.count("\n", 0, block.start("code")) + 1
        example = Example(block["language"], textwrap.dedent(block["code"]), line)
        if not block["mark"] and _can_run(example):
            found.append(example)
    return found


def _can_run(example):
    if example.language != "sh":
        return example.language == "python"
    return all(
        words[0] == "opscope" and words[1] not in _ENDLESS and not {"|", ">", "&&"} & set(words)
        for words in example.commands()
    )


def run_page(page, text, names):
    for example in examples_in(text):
        if example.language == "python":
            # The blank lines make a traceback point into the page.
            exec(compile("\n" * (example.line - 1) + example.code, page, "exec"), names)
            continue
        for words in example.commands():
            assert main(words[1:]) == 0, f"{page}:{example.line}: {shlex.join(words)}"
