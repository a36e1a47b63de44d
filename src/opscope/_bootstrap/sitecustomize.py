"""Python runs this file at startup, because `opscope run` puts this folder on PYTHONPATH.

The program may use any Python, including Python 2, so this file uses only syntax that all versions
accept.
"""

import os
import sys

try:
    if sys.version_info >= (3, 6):  # noqa: UP036
        __import__("_opscope_bootstrap").install()
finally:
    here = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != here]
    # Keep a reference, because Python 2 clears the globals of a module that nothing refers to.
    this_module = sys.modules.pop(__name__)
    # Import the program's own sitecustomize in place of this one. If the program has none, this
    # raises ImportError, which `site` expects.
    __import__(__name__)
