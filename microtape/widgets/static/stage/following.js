// Keeping in sight what the user is looking at: the step, the selection, or a card just opened.

import { currentStep } from "../bars/timeline.js";

export function keepInSight(root, session, picture, viewport) {
  let subject = () => []; // its elements; if not all of them fit, the last ones win
  function show() {
    // Only for the person at the controls: a change from Python does not move the page.
    const mayScroll = root.matches(":focus-within");
    for (const element of subject()) {
      viewport.show(element);
      if (mayScroll) viewport.scrollTo(element);
    }
  }

  const selected = () => picture.card(session.get("block")) ?? picture.units.get(session.selection);
  const innermost = () => picture.all("g.opened").at(-1) ?? selected();
  const step = () => [...picture.all("[data-card].active"), picture.card(currentStep(session)?.target)];

  let before = { opened: String(session.scene.opened) };
  session.watch(["_scene", "step", "selected", "block"], () => {
    const now = {
      opened: String(session.scene.opened),
      step: currentStep(session)?.number,
      selection: selected() && session.selection,
      size: `${picture.width} ${picture.height}`,
    };
    const changed = Object.keys(now).filter((name) => now[name] !== before[name]);
    before = now;
    if (!changed.length) return; // new numbers from a slider are no reason to move
    const isStepping = now.step !== undefined;
    if (changed.includes("opened") && !isStepping && !selected()?.matches("g.node")) {
      subject = () => [innermost()];
    } else if (selected() && (changed.includes("selection") || !isStepping)) {
      subject = () => [selected()];
      viewport.magnify(selected());
    } else subject = step;
    show();
  });

  // The dock grows with an answer or a page of an array, and may then cover the subject.
  const dock = root.querySelector(".mt-dock");
  let height = Infinity;
  const observer = new ResizeObserver(() => {
    if (dock.offsetHeight > height) requestAnimationFrame(show);
    height = dock.offsetHeight;
  });
  observer.observe(dock);
  session.signal.addEventListener("abort", () => observer.disconnect());
}
