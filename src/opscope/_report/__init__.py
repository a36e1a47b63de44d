"""The HTML report: `content` is what it holds, and `page` puts that with its scripts and styles."""
