"""The HTML report.

`content` builds the page's data. `page` puts that data into one HTML file, together with `styles/`
and `scripts/`. In the browser, scripts/main.js draws the page from the data.
"""
