// The Advice section, with what `opscope advise` says.

import { button, element, section } from "./dom.js";

/** Returns null if there is no advice. `open` shows an operator in the table of operators. */
export function adviceSection({ account, operators }, open) {
  if (!account?.advice.length) return null;
  const link = (operator) => button(operator.name, () => open(operator), { class: "link" });
  const piece = ({ headline, text, command, operators: positions }) =>
    element(
      "li",
      {},
      element("h3", {}, headline),
      element("p", {}, text),
      command && element("code", {}, command),
      positions.length > 0 &&
        element("p.links", {}, "Open:", positions.map((at) => link(operators[at]))),
    );
  return section("advice", "Advice", element("ol.advice", {}, account.advice.map(piece)));
}
