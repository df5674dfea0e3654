// Telling Python how wide the stage is, so that it lays the picture out to fit.

import { LARGEST_FIT, READABLE } from "./viewport.js";

const SETTLED = 250; // milliseconds without a change

export function reportWidth(session, stage) {
  let timer;
  function report() {
    const width = stage.clientWidth;
    if (!width || stage.closest(":fullscreen")) return;
    // Scaling makes up for a small change, such as a scroll bar that the new layout brings.
    const scale = width / session.get("_width");
    if (scale < READABLE || scale > LARGEST_FIT) session.set({ _width: width });
  }

  let measured;
  const observer = new ResizeObserver(() => {
    if (stage.clientWidth === measured) return; // or two views of one model would never agree
    clearTimeout(timer);
    timer = setTimeout(report, measured ? SETTLED : 0);
    measured = stage.clientWidth;
  });
  observer.observe(stage);
  session.signal.addEventListener("abort", () => {
    observer.disconnect();
    clearTimeout(timer);
  });
}
