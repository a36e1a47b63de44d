"""PyInstaller runs this file when a program imports opscope."""

from PyInstaller import isolated
from PyInstaller.config import CONF
from PyInstaller.utils.hooks import collect_data_files, collect_submodules

from opscope import _native
from opscope._pyinstaller import runtime_modules


def _passed_checks(folder: str) -> str:
    from opscope._pyinstaller import write_passed_checks

    return write_passed_checks(folder)


# The embedded recorder is left out. It is preloaded from outside a program.
_LEFT_OUT = ("opscope._pyinstaller", "opscope.libopscope_")

hiddenimports = collect_submodules("opscope", lambda name: not name.startswith(_LEFT_OUT))
hiddenimports += runtime_modules()
# An editable install keeps the extension module outside the package's folder.
binaries = [(_native.__file__, "opscope")]
datas = collect_data_files("opscope", excludes=["_binding", "libopscope_*", "opscope_checker"])
# In a process of its own, so that PyInstaller does not import the runtimes.
datas.append((isolated.call(_passed_checks, CONF["workpath"]), "opscope/_capture"))
