"""Runs every example of the README and docs, and compares what it prints with what is shown.

A page's blocks run in order, in one namespace and in a scratch folder that has `datasets/`:

- `python` is run, and a `text` block right after it is what it prints;
- `console` holds commands after `$ `, each followed by its output;
- after `<!-- file: NAME -->`, a block of any kind is saved under that name;
- after `<!-- not run: reason -->`, it is skipped.

`python -m tests.test_docs [PAGE...]` rewrites the shown outputs.
"""

import contextlib
import io
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import polars as pl
import pytest

from polconf.cli import running

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

BLOCK = re.compile(
    r"^(?:<!-- (?P<mark>not run|file): (?P<name>[^\n]+) -->\n+)?"
    r"```(?P<kind>\w*)\n(?P<body>.*?)^```$",
    re.MULTILINE | re.DOTALL,
)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n", re.MULTILINE)


def printed(action):
    with (
        contextlib.redirect_stdout(io.StringIO()) as output,
        contextlib.redirect_stderr(output),
    ):
        action()
    return "".join(f"{line.rstrip()}\n" for line in output.getvalue().rstrip().splitlines())


class Shell:
    def __init__(self):
        self.status = 0

    def run(self, command):
        words = shlex.split(command.replace("\\\n", " "), comments=True)
        if words[0] == "polconf" and not {"|", ">", "&&", "||"} & set(words):
            # In this process, which saves a start-up for each example.
            self.status = running.run(words[1:])
            return
        script = f'polconf() {{ "$0" -m polconf "$@"; }}; (exit {self.status}); {command}'
        done = subprocess.run(
            ["sh", "-c", script, sys.executable],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        print(done.stdout, end="")
        self.status = done.returncode

    def replay(self, session):
        return "".join(
            found[0] + printed(lambda found=found: self.run(found[1]))
            for found in COMMAND.finditer(session)
        )


@contextlib.contextmanager
def scratch_folder():
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        mock.patch.dict(os.environ, COLUMNS="80", PYTHONPATH=str(ROOT)),
        pl.Config(tbl_width_chars=100),
    ):
        shutil.copytree(ROOT / "datasets", "datasets")
        yield


def with_real_outputs(text, name):
    namespace, shell = {"__name__": "__main__"}, Shell()
    last_output, last_end = None, 0

    def rerun(block):
        nonlocal last_output, last_end
        output, adjacent = last_output, not text[last_end : block.start()].strip()
        last_output, last_end, body = None, block.end(), block["body"]
        if block["mark"] == "file":
            Path(block["name"]).write_text(body, encoding="utf-8")
        elif block["mark"] == "not run":
            pass
        elif block["kind"] == "python":
            # Padded, so that a traceback gives the page's own line numbers.
            code = compile("\n" * text.count("\n", 0, block.start("body")) + body, name, "exec")
            last_output = printed(lambda: exec(code, namespace))
        elif block["kind"] == "text" and adjacent and output is not None:
            body = output
        elif block["kind"] == "console":
            body = shell.replay(body)
        return f"{text[block.start() : block.start('body')]}{body}```"

    with scratch_folder():
        return BLOCK.sub(rerun, text)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_print_what_is_shown(page):
    text = page.read_text(encoding="utf-8")
    assert with_real_outputs(text, str(page)) == text, f"python -m tests.test_docs {page}"


def test_stale_outputs_are_noticed():
    page = """\
<!-- file: word.txt -->
```text
six
```
```python
from pathlib import Path
print(len(Path("word.txt").read_text()))
```

```text
{}
```
<!-- not run: it would fail -->
```python
1 / 0
```
```console
$ polconf nothing \\
    --at all
{}
$ echo $?
{}
```
"""
    found = with_real_outputs(page.format("old", "old", "old"), "page.md")
    assert found == page.format(4, "polconf: No such command 'nothing'. See --help.", 2)


if __name__ == "__main__":
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        fresh = with_real_outputs(page.read_text(encoding="utf-8"), str(page))
        page.write_text(fresh, encoding="utf-8")
