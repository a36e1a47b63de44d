"""TFLite Micro, run on the host through its official wheel."""
