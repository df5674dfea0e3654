// The card of the selected node or block.

import { button, div, iconButton, span } from "./dom.js";
import { showArray } from "./heatmap.js";
import { isHidden, predictionForm, questionOf, verdict } from "./quiz.js";

const FLOWS_LISTED = 4;

export function detailsCard(session, picture) {
  const id = session.selection;
  const { nodes, blocks } = session.scene;
  if (id in blocks) return blockCard(session, blocks[id]);
  return id in nodes && nodeCard(session, nodes[id], picture.units.get(id)?.dataset.block);
}

function heading(session, title, facts, actions) {
  return div(
    "mt-heading",
    div("mt-title", title),
    div("mt-muted mt-facts", facts),
    session.live && actions,
    iconButton("close", "Clear the selection", () => session.select(null)),
  );
}

function section(name, title, ...content) {
  return div(`mt-section mt-${name}`, div("mt-role", title), content);
}

function blockCard(session, { id, label, facts }) {
  const unfold = button("Unfold", () => session.setFolded(id, false), { class: "mt-action" });
  return div("mt-details", heading(session, span("mt-name", label), facts, unfold));
}

function nodeCard(session, node, block) {
  const focused = session.get("_view").focus === node.id;
  const focus = () => session.changeView({ focus: focused ? null : node.id });
  const actions = [
    block && button("Fold", () => session.setFolded(block, true), { class: "mt-action" }),
    button(focused ? "Show all" : "Focus", focus, {
      class: "mt-action",
      title: "Show only this node and what it was computed from",
    }),
  ];
  const title = [span("mt-name", node.label), node.formula && ` = ${node.formula}`];
  const asking = isHidden(session, questionOf(node));
  return div(
    "mt-details",
    heading(session, title, node.facts, actions),
    node.source &&
      div("mt-source", span("mt-muted", node.source.place), span("", node.source.code)),
    div(
      "mt-sections",
      section("value", "Value", answer(session, node.id, node.label), remarks(node.valueRemarks)),
      gradientSection(session, node, asking),
      !asking && div("mt-flows", flowSections(session, node)),
    ),
    findingList(
      session,
      session.scene.findings.filter((finding) => finding.node === node.id),
    ),
  );
}

function remarks(sentences) {
  return sentences.map((sentence) => div("mt-muted mt-small", sentence));
}

function answer(session, key, name) {
  if (isHidden(session, key)) return predictionForm(session, key, name);
  return [showArray(session.scene.arrays[key]), verdict(session, key)];
}

function gradientSection(session, node, asking) {
  const { gradient, gradientName, stored } = node;
  const hasGradient = gradient !== null && !(asking && node.order > 0);
  return [
    (hasGradient || node.gradientRemarks.length > 0) &&
      section(
        "gradient",
        ["Gradient ", hasGradient && span("mt-formula", gradientName)],
        hasGradient && answer(session, gradient, gradientName),
        remarks(node.gradientRemarks),
      ),
    stored &&
      !(asking && hasGradient) &&
      section(
        "stored",
        span("mt-formula", `${node.label}.grad`),
        hasGradient
          ? showArray(session.scene.arrays[stored.key])
          : answer(session, stored.key, `${node.label}.grad`),
        remarks(stored.remarks),
      ),
  ];
}

/** What the node receives from each consumer, and what its own rule sends to each input. */
function flowSections(session, node) {
  const steps = session.scene.steps.filter(
    ({ kind, order }) => kind === "contribution" && order === node.order + 1,
  );
  const list = (name, title, word, end, other) => {
    const flows = steps.filter((step) => step[end] === node.id);
    const lines = flows
      .slice(0, FLOWS_LISTED)
      .map((step) =>
        button(
          [
            span("mt-muted", `${word} ${step[other]}: `),
            step.formula,
            !isHidden(session, step.total) && ` = ${step.terms.at(-1).value}`,
            step.summed && div("mt-muted mt-small", step.summed),
          ],
          () => session.set({ step: step.number, playing: false }),
          { class: "mt-flow", title: "Go to this step" },
        ),
      );
    const rest = flows.length - lines.length;
    return (
      lines.length > 0 && section(name, title, lines, rest > 0 && remarks([`and ${rest} more`]))
    );
  };
  return [
    list("received", "Receives", "from", "target", "consumerLabel"),
    list("rule", "Its rule sends", "to", "consumer", "targetLabel"),
  ];
}

export function findingList(session, findings) {
  return findings.map(({ node, text }) =>
    button([span("mt-symbol", "⚠"), span("", text)], () => session.select(node), {
      class: "mt-finding",
    }),
  );
}
