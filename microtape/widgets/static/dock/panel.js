// What stands under the picture: the step on show, the selection, or else findings and a hint.

import { currentStep } from "../bars/timeline.js";
import { button, div, fill, focusedNear, html } from "../shell/dom.js";
import { detailsCard, findingList } from "./details_card.js";
import { followPages } from "./heatmap.js";
import { quizScore } from "./predictions.js";
import { stepCard } from "./step_card.js";

const FINDINGS_LISTED = 3;
const PATIENCE = 2000; // milliseconds before a slow answer from Python is mentioned

export function panel(session, picture) {
  const element = html("div", { class: "mt-panel", "aria-live": "polite" });
  session.watch(["_scene", "step", "selected", "block", "predictions"], () => {
    const step = currentStep(session);
    const cards = [step && stepCard(session, step), detailsCard(session, picture)].filter(Boolean);
    const hadFocus = element.contains(focusedNear(element));
    fill(element, cards.length ? cards : overview(session));
    const retry = element.querySelector(".mt-verdict + .mt-prediction input");
    if (hadFocus) retry?.focus({ preventScroll: true });
  });
  followPages(session, element);
  return element;
}

function overview(session) {
  const { cards, findings, quiz, view } = session.scene;
  const canUnfold = session.live && Object.values(cards).some(({ id }) => typeof id === "string");
  const word = session.scene.mode === "forward" ? "tangent" : "gradient";
  const rest = findings.length - FINDINGS_LISTED;
  const nodeHint = `Click a node for its value, ${word} and rule${canUnfold ? ", or a block to unfold it" : ""}.`;
  const cardHint = "Click a card for its numbers, and again to open or close it.";
  const hint = quiz
    ? `Click a node with a question mark, and predict its ${word}. ${quizScore(session)}`
    : `${view === "ops" ? nodeHint : cardHint} Press play, or use ← and →, to step.`;
  return div(
    "mt-overview",
    findingList(session, findings.slice(0, FINDINGS_LISTED)),
    div("mt-muted", rest > 0 && `${rest} more marked in the picture. `, hint),
  );
}

/** One line for what Python refused, a kernel that does not answer, or a focus in force. */
export function noticeBar(session) {
  const element = html("div", { class: "mt-notice", role: "status" });
  const say = (text, label, action) => {
    element.hidden = !text;
    fill(element, div("", text), label && button(label, action, { class: "mt-action" }));
  };
  let timer;
  session.watch(["notice", "waiting", "_scene"], () => {
    const { focusLabel } = session.scene;
    const focus =
      focusLabel && session.live && `Showing ${focusLabel} and what it was computed from.`;
    if (session.get("notice")) say(session.get("notice"), "OK", () => session.set({ notice: "" }));
    else say(focus, "Show all", () => session.changeView({ focus: null }));
    clearTimeout(timer);
    if (!session.get("waiting")) return;
    const slow = "Waiting for the kernel. If it has been restarted, run this cell again.";
    timer = setTimeout(() => say(slow), PATIENCE);
  });
  return element;
}
