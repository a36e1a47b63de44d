"""Where the `opscope` command starts.

Every start of a recorded program waits for `opscope run`. So its usual form is started from here,
without argparse, whose imports take as long as all the rest.
"""

import sys

from opscope._errors import OpscopeError


def main() -> int:
    match sys.argv[1:]:
        case (
            ["run", "-o" | "--output", folder, "--" as flag, *command]
            | ["run", "--embedded" as flag, "-o" | "--output", folder, "--", *command]
            | ["run", "-o" | "--output", folder, "--embedded" as flag, "--", *command]
        ) if not folder.startswith("-"):
            from opscope._cli.launch import launch

            try:
                launch(folder, command, embedded=flag == "--embedded")
            except (OpscopeError, OSError):
                pass  # The code below tries again, and reports the error.
    from opscope._cli.main import main as any_command

    return any_command()
