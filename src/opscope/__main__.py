"""`python -m opscope`"""

import sys

from opscope._cli.entry import main

if __name__ == "__main__":
    sys.exit(main())
