"""The list of rules."""

from collections.abc import Callable

from opscope._analysis.advice import pointers, precision, settings
from opscope._analysis.advice.finding import Finding
from opscope._profile.data import ProfileData

# Where the same time is at stake, the earlier rule comes first.
RULES: tuple[Callable[[ProfileData], Finding | None], ...] = (
    settings.too_many_threads,
    settings.spinning_under_quota,
    settings.optimization_off,
    settings.xnnpack_off,
    settings.faults_on_new_sizes,
    precision.float_in_quantized,
    precision.float_products,
    pointers.cpu_fallback,
    pointers.slow_operator,
    pointers.large_arena,
)


def findings(profile: ProfileData) -> list[Finding]:
    """Apply every rule. The finding with the most time at stake is first."""
    if not profile.run_count:
        return []
    found = [finding for rule in RULES if (finding := rule(profile))]
    return sorted(found, key=lambda finding: -finding.share)
