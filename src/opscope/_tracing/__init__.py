"""Makes OpenTelemetry spans of runs. The path of a run is in _binding/tracing.pxi."""
