"""PyInstaller runs this file when a program imports opscope."""

from PyInstaller import isolated
from PyInstaller.config import CONF
from PyInstaller.utils.hooks import collect_data_files, collect_submodules

from opscope import _native
from opscope._pyinstaller import runtime_modules


def _passed_checks(folder: str) -> str:
    from opscope._pyinstaller import write_passed_checks

    return write_passed_checks(folder)


hiddenimports = collect_submodules("opscope", lambda name: "._pyinstaller" not in name)
hiddenimports += runtime_modules()
# An editable install keeps the extension module outside the package's folder.
binaries = [(_native.__file__, "opscope")]
datas = collect_data_files("opscope", excludes=["_binding"])
# In a process of its own, so that PyInstaller does not import the runtimes.
datas.append((isolated.call(_passed_checks, CONF["workpath"]), "opscope/_capture"))
