// The card that tells one step: upstream × local = contribution, the sum so far, and who waits.

import { div, html, span } from "./dom.js";
import { laneColours } from "./picture.js";
import { isHidden, predictionForm, verdict } from "./quiz.js";
import { openSums } from "./stepping.js";

const WAITING_LISTED = 3;

export function stepCard(session, step) {
  const hidden = step.kind !== "forward" && isHidden(session, step.total);
  const waiting = openSums(session, step).filter((sum) => sum !== step || hidden);
  return html(
    "div",
    { class: "mt-step", style: laneColours(step.order) },
    div(
      "mt-step-story",
      div("mt-headline", step.headline),
      hidden ? predictionForm(session, step.total, step.totalName) : div("mt-status", step.status),
      verdict(session, step.total),
      !hidden && step.summed && div("mt-muted", step.summed),
      waiting.length > 0 && div("mt-muted mt-waiting", waitingSentence(session, waiting)),
    ),
    equation(session, step, hidden),
  );
}

function waitingSentence(session, sums) {
  const clauses = sums
    .slice(0, WAITING_LISTED)
    .map(({ target, waiting }) => `${session.scene.nodes[target].label} waits for ${waiting}`);
  if (sums.length > WAITING_LISTED) clauses.push(`${sums.length - WAITING_LISTED} more wait`);
  return `${clauses.join("; ")}.`;
}

/** Each term is a column: its role, its formula and its number. Signs stand between them. */
function equation(session, { terms, upstream }, hidden) {
  const isSecret = (role) => (role === "upstream" ? isHidden(session, upstream) : hidden);
  const columns = terms.map(({ sign, role, formula, value }) => [
    sign && div("mt-term mt-sign", span(""), span("", sign), span("", sign)),
    div(
      "mt-term",
      span("mt-role", role),
      span("mt-formula", formula),
      span("mt-number", isSecret(role) ? "?" : value),
    ),
  ]);
  return div("mt-equation", columns);
}
