// Moving through time: play, back, next and the scrubber.
//
// `scene.steps` lists the steps worth stopping at. The place after the last is the whole picture.

import { div, fill, html, icon, iconButton, span } from "../shell/dom.js";
import { stepInto, stepOut } from "../stage/opening.js";
import { laneColours } from "../stage/svg_parts.js";

const PACE = { forward: 700, backward: 1600 }; // milliseconds for a step when playing

function placeInTime(session) {
  const { steps } = session.scene;
  const step = session.get("step");
  if (step === null) return steps.length;
  return Math.max(
    0,
    steps.findLastIndex(({ number }) => number <= step),
  );
}

/** The step on show, or undefined for the whole picture. */
export function currentStep(session) {
  return session.scene.steps[placeInTime(session)];
}

export function goTo(session, place) {
  session.set({ step: session.scene.steps[place]?.number ?? null, playing: false });
}

export function stepBy(session, count) {
  const places = session.scene.steps.length + 1;
  goTo(session, (placeInTime(session) + count + places) % places);
}

export function togglePlaying(session) {
  const playing = !session.get("playing");
  if (playing && !currentStep(session)) goTo(session, 0);
  session.set({ playing });
}

function phaseName(order, mode) {
  return ["Forward", mode === "forward" ? "Tangent" : "Backward"][order] ?? `Order ${order}`;
}

export function timeline(session) {
  const play = iconButton("play", "Play", () => togglePlaying(session));
  const track = div("mt-track");
  const counter = span("mt-counter");
  const finish = iconButton("close", "Show the whole picture", () => goTo(session, -1));
  const into = iconButton("into", "Step into", () => stepInto(session, currentStep(session)));
  const out = iconButton("out", "Step out", () => stepOut(session, currentStep(session)));
  const scrubber = html("input", {
    type: "range",
    min: 0,
    "aria-label": "Step",
    oninput: () => goTo(session, scrubber.valueAsNumber),
  });
  const element = div(
    "mt-timeline",
    iconButton("back", "Previous step", () => stepBy(session, -1)),
    play,
    iconButton("next", "Next step", () => stepBy(session, 1)),
    into,
    out,
    div("mt-scrubber", track, scrubber),
    counter,
    finish,
  );

  session.watch(["_scene"], () => {
    const { steps } = session.scene;
    element.hidden = steps.length === 0;
    scrubber.max = steps.length;
    const phases = new Map();
    for (const { order } of steps) phases.set(order, (phases.get(order) ?? 0) + 1);
    fill(
      track,
      [...phases].map(([order, length]) =>
        html("span", { style: `flex: ${length}; ${laneColours(order)}` }),
      ),
    );
  });

  session.watch(["_scene", "step"], () => {
    const step = currentStep(session);
    const phase = session.scene.steps.filter(({ order }) => order === step?.order);
    scrubber.value = placeInTime(session);
    counter.textContent = step
      ? `${phaseName(step.order, session.scene.mode)} · ${phase.indexOf(step) + 1} of ${phase.length}`
      : `${session.scene.steps.length} steps`;
    scrubber.setAttribute("aria-valuetext", counter.textContent);
    finish.disabled = !step;
    into.hidden = out.hidden = session.scene.view === "ops";
    into.disabled = !step?.into;
    out.disabled = !step?.within;
  });

  let timer;
  session.signal.addEventListener("abort", () => clearTimeout(timer));
  session.watch(["playing", "step"], () => {
    clearTimeout(timer);
    const step = currentStep(session);
    if (!step) session.set({ playing: false });
    if (!session.get("playing")) return;
    const advance = () => {
      stepBy(session, 1);
      session.set({ playing: true });
    };
    timer = setTimeout(advance, step.order ? PACE.backward : PACE.forward);
  });

  session.watch(["playing"], () => {
    const label = session.get("playing") ? "Pause" : "Play";
    fill(play, icon(label.toLowerCase()));
    play.title = label;
    play.setAttribute("aria-label", label);
  });
  return element;
}
