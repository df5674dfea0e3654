// The controls above the picture: order, input, the three highlights, search and the menu.

import { button, div, fill, html, iconButton, span } from "../shell/dom.js";
import { downloadPicture } from "../stage/download.js";
import { KEY_HELP } from "./keyboard.js";
import { searchBox } from "./search_box.js";

const ORDERS_OFFERED = 3;
const VIEWS = { overview: "Overview", ops: "Ops" };
const HIGHLIGHTS = [
  ["retained", "★", "Retained", "Highlight gradients that were kept with retain_grad"],
  ["detached", "✂", "Detached", "Highlight what a detach cut off"],
  ["orders", "∂", "Orders", "Give each order of derivative its own colour"],
];

export function toolbar(session, picture, viewport) {
  return div(
    "mt-toolbar",
    viewControl(session),
    orderControl(session),
    wrtControl(session),
    session.scene.passes > 1 && passControl(session),
    div(
      "mt-highlights",
      HIGHLIGHTS.map((highlight) => highlightToggle(session, ...highlight)),
    ),
    div("mt-finder", searchBox(session, viewport), menu(session, picture)),
  );
}

function viewControl(session) {
  const choices = Object.entries(VIEWS).map(([view, label]) => {
    const choice = button(label, () => view === session.scene.view || session.request({ view }));
    session.watch(["_scene"], () => {
      choice.setAttribute("aria-pressed", view === session.scene.view);
      choice.disabled = !session.live && view !== session.scene.view;
    });
    return choice;
  });
  return html("div", { class: "mt-orders mt-views", role: "group", "aria-label": "View" }, choices);
}

/** Above order 1, and in forward mode, Python needs an input to follow. */
function needsInput(session, changes = {}) {
  const { order = session.get("order"), mode = session.get("mode") } = changes;
  return (order > 1 || mode === "forward") && session.scene.inputs.length > 1;
}

/** If an input must be chosen, it is the selected one, or else the first. */
function changeLanes(session, changes) {
  const inputs = session.scene.inputs.map(([id]) => id);
  const selected = session.get("selected");
  const wrt = inputs.includes(selected) ? selected : inputs[0];
  const lacksInput = needsInput(session, changes) && session.get("wrt") === null;
  session.request(lacksInput ? { ...changes, wrt } : changes);
}

function orderControl(session) {
  const group = html("div", { class: "mt-orders", role: "group", "aria-label": "Order" });
  const choose = (order) => changeLanes(session, { order });
  session.watch(["order"], () => {
    const current = session.get("order");
    const count = Math.max(ORDERS_OFFERED, current + 1) + 1;
    while (group.children.length < count) {
      const order = group.children.length;
      group.append(button(String(order), () => choose(order), { "aria-label": `Order ${order}` }));
    }
    [...group.children].forEach((choice, order) => {
      choice.hidden = order >= count;
      choice.disabled = !session.live && order !== current;
      choice.setAttribute("aria-pressed", order === current);
    });
  });
  return div("mt-field", span("mt-muted", "Order"), group);
}

function wrtControl(session) {
  const select = html("select", {
    "aria-label": "With respect to",
    disabled: !session.live,
    onchange: () => session.request({ wrt: JSON.parse(select.value) }),
  });
  const field = html("label", { class: "mt-field" }, span("mt-muted", "with respect to"), select);
  session.watch(["_scene", "wrt"], () => {
    const { inputs, wrtLabel } = session.scene;
    const wrt = session.get("wrt");
    const option = (value, label, disabled) =>
      html("option", { value: JSON.stringify(value), disabled }, label);
    fill(
      select,
      option(null, "all inputs", needsInput(session)),
      wrt !== null && !inputs.some(([id]) => id === wrt) && option(wrt, wrtLabel),
      inputs.map(([id, label]) => option(id, label)),
    );
    select.value = JSON.stringify(wrt);
    field.hidden = session.get("order") === 0 || (inputs.length < 2 && wrt === null);
  });
  return field;
}

function passControl(session) {
  const { passes } = session.scene;
  const box = html("input", {
    type: "number",
    required: true,
    min: 1,
    max: passes,
    style: `width: ${String(passes).length + 5}ch`,
    disabled: !session.live,
    onchange: () => box.reportValidity() && session.request({ backward_pass: box.valueAsNumber }),
  });
  session.watch(["backward_pass"], () => (box.value = session.get("backward_pass")));
  const [before, after] = ["Backward pass", `of ${passes}`].map((text) => span("mt-muted", text));
  return html("label", { class: "mt-field" }, before, box, after);
}

function highlightToggle(session, name, symbol, label, title) {
  const toggle = button(
    [html("span", { class: "mt-symbol", "aria-hidden": true }, symbol), label],
    () => session.set({ [name]: !session.get(name) }),
    { class: `mt-toggle mt-toggle-${name}`, title },
  );
  session.watch([name], () => toggle.setAttribute("aria-pressed", session.get(name)));
  return toggle;
}

function menu(session, picture) {
  const checkbox = (label, names, isChecked, change) => {
    const box = html("input", { type: "checkbox", onchange: () => change(box.checked) });
    session.watch(names, () => (box.checked = isChecked()));
    return html("label", {}, box, label);
  };
  const viewOption = (label, name) =>
    checkbox(
      label,
      ["_view"],
      () => Boolean(session.get("_view")[name]),
      (on) => session.changeView({ [name]: on }),
    );
  const command = (label, run) =>
    button(label, () => {
      opener.focus();
      setOpen(false);
      run();
    });
  const sizeLabel = span("");
  session.watch(["_scene"], () => {
    const word = session.scene.mode === "forward" ? "Tangent" : "Gradient";
    sizeLabel.textContent = `${word} size on edges`;
  });
  const popup = html(
    "div",
    { class: "mt-popup", tabindex: -1 },
    !session.scene.quiz &&
      checkbox(
        sizeLabel,
        ["widths"],
        () => session.get("widths"),
        (widths) => session.set({ widths }),
      ),
    session.live && [
      checkbox(
        "Forward mode",
        ["mode", "waiting"],
        () => session.get("mode") === "forward",
        (on) => changeLanes(session, { mode: on ? "forward" : "reverse" }),
      ),
      viewOption("Hide constants", "hide_constants"),
      viewOption("Fold each rule", "fold_rules"),
      command("Reset folding", () => session.changeView({ folded: [], unfolded: [], reveal: [] })),
    ],
    html("hr"),
    command("Save as SVG", () => downloadPicture(session, picture, "svg")),
    command("Save as PNG", () => downloadPicture(session, picture, "png")),
    html("hr"),
    div(
      "mt-keys",
      KEY_HELP.map(([keys, effect]) => [span("", keys), span("mt-muted", effect)]),
    ),
  );
  const opener = iconButton("more", "More", () => setOpen(popup.hidden));
  const element = div("mt-menu", opener, popup);

  function setOpen(open) {
    popup.hidden = !open;
    opener.setAttribute("aria-expanded", open);
  }

  setOpen(false);
  for (const type of ["pointerdown", "focusin"]) {
    const closeFromOutside = (event) => event.composedPath().includes(element) || setOpen(false);
    document.addEventListener(type, closeFromOutside, { signal: session.signal });
  }
  return element;
}
