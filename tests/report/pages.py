"""A profile with something for every section, and ways to read the page."""

from tests.browser import IS_FIREFOX
from tests.profiles import MS, STARTED_AT_NS, RunRow, make_profile, minute, operator

OPERATORS = [
    ("/embed/Gather", "Gather", "CPU", 1),
    ("/encoder/layer.0/MatMul", "MatMul", "XNNPACK", 4),
    ("/encoder/layer.0/Add", "Add", "CPU", 2),
    ("/encoder/layer.1/MatMul", "MatMul", "XNNPACK", 5),
    ("/encoder/layer.1/Add", "Add", "CPU", 3),
]
NAMES = [name for name, *_ in OPERATORS]
AWKWARD = (
    "</script><!--<script><b id=made>&amp;</b>\"'><img src=x onerror=alert(1)>{{ 7*7 }}"
    "=SUM(A1)\x1b[31m\n\r\t\x00\u202e\u2028\U000e0001 é模型"
)

# Returns the text of each cell that is hidden or cut, or that reaches outside its table's room.
UNREACHABLE = """async () => {
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    const cells = [...document.querySelectorAll("td, th:has(button), td span[title], #contents *")];
    return cells.filter((cell) => {
        const box = cell.getBoundingClientRect();
        const room = cell.closest(".table, nav").getBoundingClientRect();
        const isCut = cell.scrollWidth > cell.clientWidth + 1 ||
            cell.scrollHeight > cell.clientHeight + 1;
        return cell.textContent && (!box.width || box.right > room.right + 1 || isCut);
    }).map((cell) => cell.textContent);
}"""


def timed_run(stall_ms=0, **fields):
    """16 ms, of which the first is outside operators. A stall is in layer 0's Add."""
    events, now = [], MS
    for at, (*_, ms) in enumerate(OPERATORS):
        events.append((at, now, (ms + (stall_ms if at == 2 else 0)) * MS))
        now += events[-1][2]
    return RunRow(now, events, **fields)


def profile_of(runs, **fields):
    operators = [
        operator(
            name,
            op_type,
            [run.events[at][2] for run in runs],
            placement=placement,
            index=at,
            sources=(name, f"node{at}"),
        )
        for at, (name, op_type, placement, _) in enumerate(OPERATORS)
    ]
    return make_profile(operators, runs, **fields)


def incident(**fields):
    """Twenty usual runs, two stalled ones that the ring has lost, and a change at minute 2."""
    runs = [timed_run(id=at, tag=f"request-{at}") for at in range(11, 31)]
    earlier = {"started_at_ns": STARTED_AT_NS - 10**9, "usual_ns": 16 * MS}
    slow = [
        timed_run(24, id=3, tag="small stall", **earlier),
        timed_run(64, id=7, tag="big stall", **earlier),
    ]
    minutes = tuple(
        minute(at, [run.duration_ns] * 10, [10] * 5, [10 * ns for _, _, ns in run.events])
        for at, run in enumerate([timed_run(), timed_run(), timed_run(16), timed_run(16)])
    )
    return profile_of(runs, **{"slow": slow, "minutes": minutes} | fields)


def rows(page, label, *titles):
    """The text of a table's cells under these titles, footer included."""
    head, *body = page.locator(f'table[aria-label="{label}"]').first.evaluate(
        """(table) => [...table.rows].filter((row) => row.cells.length > 1)
            .map((row) => [...row.cells].map((cell) => cell.textContent))"""
    )
    cells = [tuple(row[head.index(title)] for title in titles) for row in body]
    return cells if len(titles) > 1 else [cell for (cell,) in cells]


def facts(page, selector):
    return dict(
        page.locator(f"{selector} dt").evaluate_all(
            "(terms) => terms.map((term) => [term.textContent, term.nextSibling.textContent])"
        )
    )


def text(page, selector):
    return page.locator(selector).first.text_content()


def open_file(page, name, content):
    """Through the button. Returns the page's complaint, if it has one."""
    page.evaluate("document.querySelector('#message').append('pending')")
    file = {"name": name, "mimeType": "", "buffer": content}
    if IS_FIREFOX:  # Its driver does not always report a second file dialog.
        page.set_input_files("#file", file)
    else:
        with page.expect_file_chooser() as chooser:
            page.get_by_role("button", name="Open a file").press("Enter")
        chooser.value.set_files(file)
    page.locator("#message", has_text="pending").wait_for(state="detached")
    return text(page, "#message")


def double_click(canvas, x, y):
    canvas.page.mouse.dblclick(x, y)
    if IS_FIREFOX:  # Its driver sends two single clicks, on any element.
        canvas.dispatch_event("dblclick")


def track_titles(page):
    return page.locator(".track h3 strong").all_text_contents()


def picture(canvas):
    return canvas.evaluate(
        """(canvas) => new Promise((done) =>
            requestAnimationFrame(() => setTimeout(() => done(canvas.toDataURL()))))"""
    )
