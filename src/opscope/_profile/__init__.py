"""What was recorded, as immutable values. Nothing in this package imports a runtime."""
