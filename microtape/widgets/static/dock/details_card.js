// The card of the selected node or block.

import { button, div, iconButton, span } from "../shell/dom.js";
import { openCard, openTurn, toggleCard } from "../stage/opening.js";
import { showArray } from "./heatmap.js";
import { isOpen, prediction, readable } from "./predictions.js";

export function detailsCard(session, picture) {
  const card = selectedCard(session);
  if (!card) return null;
  const { id, label, formula, facts, source, sections } = card;
  const isAsking = ({ questions = [] }) => questions.some((key) => isOpen(session, key));
  // One question at a time: what follows it is left out until it is answered.
  const shown = sections.slice(0, sections.findIndex(isAsking) + 1 || undefined);
  const findings = session.scene.findings.filter(({ node }) => node === id);
  return div(
    "mt-details",
    div(
      "mt-heading",
      div("mt-title", span("mt-name", label), formula && ` = ${formula}`),
      div("mt-muted mt-facts", facts),
      card.path && openingActions(session, card),
      session.live && card === session.scene.cards[id] && laneActions(session, picture, id),
      iconButton("close", "Clear the selection", () => session.select(null)),
    ),
    source && div("mt-source", span("mt-muted", source.place), span("mt-code", source.code)),
    div(
      "mt-sections",
      shown.map((part) => section(session, part, isAsking(part))),
    ),
    findingList(session, findings),
  );
}

/** One node may be the result of a card at each level: the one that was clicked, or the innermost. */
export function selectedCard(session) {
  const { cards } = session.scene;
  const choices = [cards[session.get("block")], cards[session.selection]];
  return [...choices, ...Object.values(cards).reverse()].find(
    (card) => card && card.id === session.selection,
  );
}

function action(label, run, title) {
  return button(label, run, { class: "mt-action", title });
}

function openingActions(session, card) {
  const turn = openTurn(session, card);
  const disabled = !session.live && !session.get("_openings");
  const opener = (label, run) => button(label, run, { class: "mt-action", disabled });
  return [
    turn > 0 && opener("Previous turn", () => openCard(session, card, turn - 1)),
    turn + 1 < card.turns && opener("Next turn", () => openCard(session, card, turn + 1)),
    opener(turn === undefined ? "Open" : "Close", () => toggleCard(session, card)),
  ];
}

function laneActions(session, picture, id) {
  const { block } = picture.units.get(id).dataset;
  if (id === block) return action("Unfold", () => session.setFolded(block, false));
  const focused = session.get("_view").focus === id;
  const focus = () => session.changeView({ focus: focused ? null : id });
  const help = "Show only this node and what it was computed from";
  return [
    block && action("Fold", () => session.setFolded(block, true)),
    session.scene.view === "ops" && action(focused ? "Show all" : "Focus", focus, help),
  ];
}

function section(session, { kind, title, name, array, questions, flows, remarks }, isAsking) {
  return div(
    `mt-section mt-${kind}`,
    div("mt-role", title, name && span("mt-formula", name)),
    array && !isAsking && showArray(session, array),
    prediction(session, questions),
    flows?.map((flow) => flowLine(session, flow)),
    remarks.map((remark) => div("mt-muted mt-small", remark)),
  );
}

function flowLine(session, { other, value, summed, step = null }) {
  const words = [span("mt-muted", other), readable(session, value)];
  if (summed) words.push(div("mt-muted mt-small", summed));
  if (step === null) return div("mt-flow", words);
  const goToStep = () => session.set({ step, playing: false });
  return button(words, goToStep, { class: "mt-flow", title: "Go to this step" });
}

export function findingList(session, findings) {
  return findings.map(({ node, text }) =>
    button([span("mt-symbol", "⚠"), span("", text)], () => session.select(node), {
      class: "mt-finding",
    }),
  );
}
