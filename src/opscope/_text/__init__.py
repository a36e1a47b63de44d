"""Text for a terminal or a pull request: the summary, the explanation and the diff."""
