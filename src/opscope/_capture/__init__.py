"""What every backend needs in order to record: settings, levels, the self-check and snapshots.

A backend starts recording with `start_capture` (levels.py), which returns a `Capture` (capture.py).
"""
