import tempfile
import traceback

import pytest

from tests.backends_under_test import BACKENDS, installed
from tests.docs.examples import examples_in, run_page
from tests.support import ROOT, run_python

PAGES = {
    page.name: page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if examples_in(page.read_text(encoding="utf-8"))
}
# Each page has a process, as an example may patch a runtime or register metrics. They are forked,
# so that the runtimes are imported once.
PROGRAM = """
    import multiprocessing, os, pathlib, sys
    import onnxruntime, tests.models.onnx_models, tests.models.tflite_models
    from tests.docs import examples, sample_inputs

    def run(page, folder):
        os.chdir(folder)
        sys.stdout = sys.stderr = open("output", "w", encoding="utf-8")
        text = page.read_text(encoding="utf-8").replace("/dev/shm/", f"{memory}/{page.name}/")
        examples.run_page(str(page), text, sample_inputs.provide())
        pathlib.Path("passed").touch()

    scratch, memory, *pages = map(pathlib.Path, sys.argv[1:])
    for page in pages:
        for parent in (scratch, memory):
            (parent / page.name).mkdir()
        arguments = page, scratch / page.name
        child = multiprocessing.get_context("fork").Process(target=run, args=arguments)
        child.start()
        child.join()
"""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """A folder for each page, in which its examples have run."""
    for backend in BACKENDS.values():
        installed(backend)
    scratch = tmp_path_factory.mktemp("docs")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as memory:
        run_python(PROGRAM, scratch, memory, *PAGES.values())
    return scratch


@pytest.mark.parametrize("name", PAGES)
def test_a_pages_examples_run(results, name):
    output = (results / name / "output").read_text(encoding="utf-8")
    assert (results / name / "passed").exists(), output[-3000:]
    if name == "coming-from.md":
        assert "'nodeType': 'NEG', 'nodeName': 'first'" in output
        assert "\nABS took " in output and "\nMUL," in output
        assert "CaskConvolution" in output and "9,000 ticks" in output


def test_the_main_pages_have_examples():
    assert {"api.md", "coming-from.md", "drop-in.md", "exporting.md"} <= set(PAGES)


def test_which_blocks_are_examples():
    page = """
```python
one = 1
```
<!-- not run: needs a GPU -->
```python
two = 2
```
```json
3
```
- In a list:

  ```sh
  opscope summary \\
    four.json  # a comment
  ```
```sh
pip install five
opscope doctor
```
```sh
opscope top six
```
"""
    first, second = examples_in(page)
    assert (first.code, first.line) == ("one = 1\n", 3)
    assert second.commands() == [["opscope", "summary", "four.json"]]


def test_a_broken_example_fails_with_its_line():
    with pytest.raises(NameError) as raised:
        run_page("page.md", "Text.\n```python\npass\nmissing\n```\n", {})
    assert tuple(traceback.extract_tb(raised.tb)[-1])[:2] == ("page.md", 4)
    with pytest.raises(AssertionError, match=r"page\.md:2: opscope summary --wrong"):
        run_page("page.md", "```sh\nopscope summary --wrong\n```\n", {})
