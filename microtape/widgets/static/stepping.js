// The picture as it stands after one step. Only classes and badges change, so nothing moves.

import { fill, svg } from "./dom.js";
import { isHidden } from "./quiz.js";
import { currentStep } from "./timeline.js";

const BADGE = { height: 18, letter: 6.3, padding: 14 };

export function paintStep(session, picture) {
  const step = currentStep(session);
  const now = step?.number ?? Infinity;
  const { nodes, blocks } = session.scene;
  const isPending = (id) => (nodes[id] ?? blocks[id])?.appears > now;
  const elements = (parts) => parts.map(({ element }) => element);
  const units = (ids) => ids.map((id) => picture.units.get(id));
  const toCome = session.scene.steps.filter(
    ({ number, kind }) => number > now && kind !== "forward",
  );
  const firstPass = toCome.filter(({ order }) => order === session.scene.firstOrder);

  picture.mark("pending", [
    ...units([...picture.units.keys()].filter(isPending)),
    ...elements(picture.edges.filter(({ from, to }) => isPending(to) || isPending(from))),
    ...elements(picture.standIns.filter(({ consumer }) => isPending(consumer))),
  ]);
  picture.mark("mt-incomplete", units(firstPass.map(({ target }) => target)));

  const active = step?.active ?? [];
  const carries = ({ from, to }) =>
    step.kind === "forward" ? to === step.target : from === step.target && to === step.consumer;
  picture.mark("active", [
    ...units(active),
    ...elements(step ? picture.edges.filter(carries) : []),
  ]);
  fill(picture.layers.sums, step ? waitingBadges(session, picture, step) : []);
}

/** Of each node whose sum has begun but is not complete, the latest step. */
export function openSums(session, step) {
  const latest = new Map();
  for (const earlier of session.scene.steps) {
    if (earlier.number > step.number) break;
    if (earlier.order === step.order && earlier.kind !== "forward")
      latest.set(earlier.target, earlier);
  }
  return [...latest.values()].filter(
    ({ waiting, target }) => waiting && target in session.scene.nodes,
  );
}

function waitingBadges(session, picture, step) {
  return openSums(session, step).map(({ target, total, sum }) => {
    const box = picture.box(picture.units.get(target));
    const text = `so far ${isHidden(session, total) ? "?" : sum}`;
    const width = text.length * BADGE.letter + BADGE.padding;
    const [x, y] = [box.x + box.width / 2, box.y + box.height];
    return svg(
      "g",
      { class: "mt-badge", "data-waiting": target },
      svg("rect", {
        x: x - width / 2,
        y: y - BADGE.height / 2,
        width,
        height: BADGE.height,
        rx: 9,
      }),
      svg("text", { x, y: y + 4 }, text),
    );
  });
}
