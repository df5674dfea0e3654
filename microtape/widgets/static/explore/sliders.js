// The inputs of `mt.explore`, beside the plot of the output against one of them.

import { button, div, fill, formatNumber, html, span } from "../shell/dom.js";
import { parseSvg } from "../stage/svg_parts.js";

export function sliderPanel(session) {
  const controls = session.get("_controls");
  if (!controls) return "";
  const plot = div("mt-plot");
  const failure = div("mt-wrong mt-failure");
  session.watch(["_curve"], () => {
    const curve = session.get("_curve");
    fill(plot, curve?.svg && parseSvg(curve.svg));
    fill(failure, curve?.failure);
    failure.hidden = !curve?.failure;
  });
  const rows = controls.map((control) =>
    (control.choices ? choiceRow : sliderRow)(session, control),
  );
  const hint = controls.filter(({ choices }) => !choices).length > 1 && session.live;
  return div(
    "mt-explore",
    div(
      "mt-inputs",
      div("mt-sliders", rows),
      failure,
      hint && div("mt-muted mt-small", "Click a name to plot against it."),
    ),
    plot,
  );
}

function setInput(session, name, value) {
  session.request({ values: { ...session.get("values"), [name]: value } });
}

function sliderRow(session, { name, low, high, step, digits }) {
  const readout = html("span", { class: "mt-readout", style: `min-width: ${digits + 3}ch` });
  const plotButton = button(name, () => session.request({ plotted: name }), {
    title: `Plot against ${name}`,
    disabled: !session.live,
  });
  const slider = html("input", {
    type: "range",
    min: low,
    max: high,
    step,
    disabled: !session.live,
    "aria-label": name,
    oninput: () => setInput(session, name, slider.valueAsNumber),
  });
  session.watch(["values", "plotted"], () => {
    slider.value = session.get("values")[name];
    readout.textContent = formatNumber(session.get("values")[name], digits);
    plotButton.setAttribute("aria-pressed", session.get("plotted") === name);
  });
  return [plotButton, slider, readout];
}

function choiceRow(session, { name, choices }) {
  const select = html(
    "select",
    {
      disabled: !session.live,
      "aria-label": name,
      onchange: () => setInput(session, name, select.selectedIndex),
    },
    choices.map((label) => html("option", {}, label)),
  );
  session.watch(["values"], () => (select.selectedIndex = session.get("values")[name]));
  return [span("mt-choice-name", name), select, span("")];
}
