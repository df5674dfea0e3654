// The inspector, put together. anywidget calls `render` once for each view.

import { ZOOM_STEP, listenToKeys, toggleFullScreen } from "../bars/keyboard.js";
import { timeline } from "../bars/timeline.js";
import { toolbar } from "../bars/toolbar.js";
import { noticeBar, panel } from "../dock/panel.js";
import { sliderPanel } from "../explore/sliders.js";
import { keepInSight } from "../stage/following.js";
import { obeyCues } from "../stage/lights.js";
import { arriveAtSteps, followCrumb, openCard, openTurn, toggleCard } from "../stage/opening.js";
import { Picture, idOf } from "../stage/svg_parts.js";
import { Viewport } from "../stage/viewport.js";
import { reportWidth } from "../stage/width.js";
import { div, fill, html, iconButton } from "./dom.js";
import { coverStill, failure } from "./fallback.js";
import { keepFocus } from "./focus.js";
import { countView, watchKernel } from "./kernel.js";
import { whenGivenUp } from "./reload.js";
import { Session } from "./session.js";
import { followTheme } from "./theme.js";

/** anywidget calls this once for each model, with or without a view. */
function initialize({ model }) {
  const closing = new AbortController();
  whenGivenUp(model, closing.signal, (output) => {
    const el = div("");
    fill(output, el);
    const remove = render({ model, el });
    closing.signal.addEventListener("abort", () => {
      remove();
      el.remove();
    });
  });
  return () => closing.abort();
}

export function render({ model, el }) {
  const removal = new AbortController();
  let session;

  // Controls ask once whether there is a kernel, so they are built again when it comes or goes.
  function start(live) {
    const earlier = session;
    earlier?.end();
    try {
      session = new Session(model, live, earlier);
      assemble(session, el);
      coverStill(model.get("_id"), session.signal);
    } catch (error) {
      session?.end();
      console.error(error);
      fill(el, failure(model.get("_scene"), error));
    }
  }

  followTheme(el, removal.signal);
  keepFocus(el, removal.signal);
  start(!model.offline);
  if (!model.offline) watchKernel(model, removal.signal, start);
  countView(model, removal.signal);
  return () => {
    removal.abort();
    session?.end();
  };
}

function assemble(session, el) {
  const picture = new Picture();
  // It takes the focus of a click beside a control or on a disabled one, so the keys still work.
  const root = html("div", { class: "mt-inspector", tabindex: -1 });
  const viewport = new Viewport(picture, session.signal, (target) => {
    clickPicture(session, target);
    // Once the panel has followed, a prediction can be typed at once.
    const field = () => root.querySelector(".mt-details .mt-prediction input");
    queueMicrotask(() => field()?.focus({ preventScroll: true }));
  });
  const widthsKey = div("mt-widths-key mt-muted mt-small");

  // Watchers run in this order, so the picture is loaded before anything marks it.
  session.watch(["_scene"], () => {
    picture.load(session.scene.svg);
    viewport.pictureChanged(session.scene);
  });
  const playBar = div("mt-play-bar", timeline(session), zoomButtons(root, viewport));
  root.append(
    toolbar(session, picture, viewport),
    noticeBar(session),
    sliderPanel(session),
    viewport.frame,
    div("mt-dock", widthsKey, playBar, panel(session, picture)),
  );
  fill(el, root);
  arriveAtSteps(session);
  obeyCues(session, picture);
  keepInSight(root, session, picture, viewport);
  session.watch(["_scene", "widths"], () => {
    fill(widthsKey, session.get("widths") && session.scene.widths);
  });
  for (const name of ["retained", "detached", "orders", "widths"]) {
    session.watch([name], () => root.classList.toggle(`mt-no-${name}`, !session.get(name)));
  }
  if (session.live) reportWidth(session, viewport.element);
  listenToKeys(root, session, picture, viewport);
}

function clickPicture(session, target) {
  const unit = target.closest("[data-selected], g.stand-in");
  const frame = target.closest("text")?.closest("g.frame[data-block]");
  if (target.closest("g.crumb")) followCrumb(session, target.closest("g.crumb"));
  else if (unit?.matches("g.card")) clickCard(session, unit, target.dataset.turn);
  else if (unit?.matches("g.block") && session.live) session.setFolded(unit.dataset.block, false);
  else if (unit) session.select(idOf(unit));
  else if (frame) session.setFolded(frame.dataset.block, true);
  else session.select(null);
}

/** A bar opens its turn. A stack of sheets opens at one click, and a plain card at the second. */
function clickCard(session, unit, turn) {
  const card = session.scene.cards[unit.dataset.card];
  const wasSelected = session.get("block") === unit.dataset.card;
  session.set({ selected: card.id, block: unit.dataset.card });
  if (!card.path) return;
  const isStack = unit.querySelector(".behind") || unit.matches(".rung");
  if (turn) openCard(session, card, turn);
  else if (wasSelected || (isStack && openTurn(session, card) === undefined))
    toggleCard(session, card);
}

function zoomButtons(root, viewport) {
  return div(
    "mt-zoom",
    iconButton("minus", "Zoom out", () => viewport.zoom(1 / ZOOM_STEP)),
    iconButton("plus", "Zoom in", () => viewport.zoom(ZOOM_STEP)),
    iconButton("fit", "Fit", () => viewport.fit()),
    document.fullscreenEnabled && iconButton("expand", "Full screen", () => toggleFullScreen(root)),
  );
}

export default { initialize, render };
