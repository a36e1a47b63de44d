"""Works out how much work an operator's call does, and how much memory a run needs."""
