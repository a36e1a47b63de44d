import pytest

from opscope._report.bundle import bundle

MODULES = {
    "a-main": """import {
  first,
} from "./one.js";
import { second } from "./two.js";
const label = "main";
globalThis.seen = [label, first(), second, typeof unlisted, typeof hidden];
""",
    "one": """const label = "one";
const hidden = 1;
export function first() {
  return label;
}
export const unlisted = hidden;
""",
    "two": 'const label = "two";\nexport const second = label;\n',
}


def test_each_module_sees_only_its_own_names_and_those_that_it_imports(browser):
    tab = browser.new_page()
    seen = tab.evaluate(f"() => {{ {bundle(MODULES)} return globalThis.seen; }}")
    tab.close()
    assert seen == ["main", "one", "two", "undefined", "undefined"]


@pytest.mark.parametrize(
    "line",
    [
        "export let a = 1;",
        "export default 1;",
        'import { a as b } from "./one.js";',
        'import * as all from "./one.js";',
    ],
)
def test_a_form_that_would_change_its_meaning_is_refused(line):
    with pytest.raises(ValueError, match=r"odd\.js uses a form that cannot be bundled"):
        bundle(MODULES | {"odd": line + "\n"})
