// Tabs, whose panels are made when they are first shown. Arrow keys, Home and End move between them.

import { h } from "../dom.js";

let made = 0;

/** `panels` maps each label to a function that makes its content. */
export function tabs(panels, { selected, onSelect, aside } = {}) {
  const prefix = `tabs-${++made}`;
  const labels = Object.keys(panels);
  const choose = (index) => {
    show(index);
    buttons[index].focus();
    onSelect?.(labels[index]);
  };
  const buttons = labels.map((label, index) => {
    const ids = { id: `${prefix}-${index}`, "aria-controls": `${prefix}-${index}-panel` };
    return h("button", { role: "tab", ...ids, onclick: () => choose(index) }, label);
  });
  const bodies = buttons.map(({ id }) =>
    h("div.stack", { role: "tabpanel", id: `${id}-panel`, "aria-labelledby": id }),
  );
  const show = (chosen) => {
    for (const [index, button] of buttons.entries()) {
      button.ariaSelected = index === chosen;
      button.tabIndex = index === chosen ? 0 : -1;
      bodies[index].hidden = index !== chosen;
    }
    if (!bodies[chosen].firstChild) bodies[chosen].append(panels[labels[chosen]]());
  };
  const onkeydown = (event) => {
    const at = buttons.indexOf(event.target);
    const next = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: -1 }[event.key];
    if (next === undefined || event.altKey) return;
    event.preventDefault();
    choose((next + labels.length) % labels.length);
  };
  show(Math.max(0, labels.indexOf(selected)));
  return h("div.stack", h("div.tabbar", h("div", { role: "tablist", onkeydown }, buttons), aside), bodies);
}
