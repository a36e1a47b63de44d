"""The logger that carries opscope's warnings."""

import logging

logger = logging.getLogger("opscope")
