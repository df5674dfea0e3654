// Panning, zooming and fitting the picture.

import { clamp, div, focusedNear, html } from "../shell/dom.js";

export const LARGEST_FIT = 1.1;
const LARGEST_FULL_SCREEN_FIT = 2.2;
const FULL_SCREEN_GROWTH = 1.3; // at least, where the screen is wide enough
const LARGEST_ZOOM = 4;
export const READABLE = 0.9; // the scale at which notes are 10 pixels high
const HEIGHT = { least: 150, comfortable: 900, most: 2400 }; // of the stage in a page, in pixels
const DRAG_THRESHOLD = 4;
const MARGIN = 24;

function boxOf(element) {
  return (element.querySelector(".outline, .box") ?? element).getBBox();
}

export class Viewport {
  #picture;
  #scale = 1;
  #x = 0;
  #y = 0;
  #whole = true; // all of the picture is on the stage
  #fitted = true; // the user has not zoomed
  #pageWidth = 0; // of the stage when it is not full screen
  #size = "";
  #isOverview = false;
  #layoutWidth = 0; // that Python laid the picture out for

  /** `onClick` gets the element under a press that did not become a drag. */
  constructor(picture, signal, onClick) {
    this.#picture = picture;
    this.element = html(
      "div",
      {
        class: "mt-stage",
        tabindex: 0,
        role: "application",
        "aria-label": "Graph. Left and right arrows step; up and down arrows select a node.",
        onpointerdown: (event) => this.#drag(event, onClick),
      },
      picture.element,
    );
    this.frame = div("mt-frame", this.element);
    this.element.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    // Fitting sets the height, which an observer may not do to the element that it observes.
    const observer = new ResizeObserver(() => requestAnimationFrame(() => this.#resized()));
    observer.observe(this.element);
    signal.addEventListener("abort", () => observer.disconnect());
  }

  /** Follow a newly loaded picture. One of the same size keeps its place and zoom. */
  pictureChanged({ view, width }) {
    const isOverview = view === "overview";
    const size = `${this.#picture.width} ${this.#picture.height} ${width}`;
    const keepsZoom = isOverview && this.#isOverview && !this.#fitted;
    const [scale, x, y] = [this.#scale, this.#x, this.#y];
    this.#isOverview = isOverview;
    this.#layoutWidth = width;
    if (size !== this.#size) this.#reset();
    if (keepsZoom) this.#place(scale, x, y);
    this.#size = size;
  }

  /** In a page, this shows the whole picture even if its text is then too small to read. */
  fit() {
    this.#reset();
    if (!this.#isFullScreen && !this.#whole) this.#place(this.#wholeScale(), 0, 0);
  }

  zoom(factor, x = this.element.clientWidth / 2, y = this.#middleOnScreen()) {
    const scale = clamp(this.#scale * factor, this.#smallestScale(), LARGEST_ZOOM);
    const ratio = scale / this.#scale;
    this.#place(scale, x - (x - this.#x) * ratio, y - (y - this.#y) * ratio);
  }

  pan(right, down) {
    this.#place(this.#scale, this.#x + right, this.#y + down);
  }

  /** Pan just enough to show an element of the picture. */
  show(element) {
    if (!element) return;
    const box = boxOf(element);
    const shift = (offset, start, length, room) => {
      const low = offset + start * this.#scale;
      const high = low + length * this.#scale;
      if (low < 0) return MARGIN - low;
      return high > room ? room - MARGIN - high : 0;
    };
    this.pan(
      shift(this.#x, box.x, box.width, this.element.clientWidth),
      shift(this.#y, box.y, box.height, this.element.clientHeight),
    );
  }

  /** Zoom in on an element if the picture is too small to read. */
  magnify(element) {
    if (!element || this.#scale >= READABLE) return this.show(element);
    const { x, y, width, height } = boxOf(element);
    const { clientWidth, clientHeight } = this.element;
    this.#place(1, clientWidth / 2 - x - width / 2, clientHeight / 2 - y - height / 2);
  }

  /** Scroll the page just enough to show an element, clear of the dock at the window's foot. */
  scrollTo(element) {
    if (!element) return;
    const covered = this.frame.parentElement.querySelector(".mt-dock").offsetHeight;
    const { top, height } = element.getBoundingClientRect();
    const offset = top - this.frame.getBoundingClientRect().top;
    const style = `top: ${offset}px; height: ${height}px; scroll-margin: 8px 0 ${covered + 8}px`;
    const marker = this.frame.appendChild(html("div", { class: "mt-marker", style }));
    marker.scrollIntoView({ block: "nearest" });
    marker.remove();
  }

  /** Halfway down the part of the stage that the window shows. */
  #middleOnScreen() {
    const { top, bottom } = this.element.getBoundingClientRect();
    return (Math.max(top, 0) + Math.min(bottom, window.innerHeight)) / 2 - top;
  }

  get #isFullScreen() {
    return Boolean(this.element.closest(":fullscreen"));
  }

  #reset() {
    if (!this.element.clientWidth) return; // not on the page yet
    this.#measure();
    this.#place(this.#fittingScale(), 0, 0);
  }

  #measure() {
    if (!this.#isFullScreen || !this.#pageWidth) this.#pageWidth = this.element.clientWidth;
    const height = Math.max(this.#picture.height * this.#pageScale(), HEIGHT.least);
    const most = this.#isOverview ? Infinity : HEIGHT.most;
    this.frame.style.height = `${Math.ceil(Math.min(height, most))}px`;
  }

  /** The overview keeps room for any card to open, so that opening one never shrinks it. */
  get #width() {
    return Math.max(this.#picture.width, this.#isOverview ? this.#layoutWidth : 0);
  }

  /** A picture shrinks while it stays readable. After that it makes the page longer, or is panned. */
  #pageScale() {
    const down = this.#isOverview ? Infinity : HEIGHT.comfortable / this.#picture.height;
    return clamp(Math.min(this.#pageWidth / this.#width, down), READABLE, LARGEST_FIT);
  }

  #wholeScale() {
    const { clientWidth, clientHeight } = this.element;
    return Math.min(
      clientWidth / this.#picture.width,
      clientHeight / this.#picture.height,
      this.#isFullScreen ? LARGEST_FULL_SCREEN_FIT : LARGEST_FIT,
    );
  }

  #smallestScale() {
    return Math.min(this.#wholeScale(), this.#fittingScale());
  }

  /** Full screen makes a picture larger than in the page, even if it must then be panned. */
  #fittingScale() {
    const [whole, inPage] = [this.#wholeScale(), this.#pageScale()];
    if (!this.#isFullScreen) return inPage;
    const across = this.element.clientWidth / this.#width;
    if (this.#isOverview) return clamp(across, inPage, LARGEST_FULL_SCREEN_FIT);
    if (whole > inPage) return whole;
    return Math.max(Math.min(inPage * FULL_SCREEN_GROWTH, across), inPage);
  }

  /** The picture is centred where it fits, and elsewhere cannot be dragged out of sight. */
  #place(scale, x, y) {
    const confine = (offset, spare) => (spare >= 0 ? spare / 2 : clamp(offset, spare, 0));
    this.#scale = scale;
    this.#x = confine(x, this.element.clientWidth - this.#picture.width * scale);
    this.#y = confine(y, this.element.clientHeight - this.#picture.height * scale);
    this.#whole = scale <= this.#wholeScale() * 1.001;
    this.#fitted = Math.abs(scale / this.#fittingScale() - 1) < 0.001;
    this.element.classList.toggle("mt-zoomed", !this.#whole);
    this.#picture.element.style.transform = `translate(${this.#x}px, ${this.#y}px) scale(${scale})`;
  }

  #resized() {
    if (!this.element.clientWidth) return;
    this.#measure();
    const scale = this.#fitted ? this.#fittingScale() : Math.max(this.#scale, this.#smallestScale());
    this.#place(scale, this.#x, this.#y);
  }

  #wheel(event) {
    const isCutOff = this.#picture.width * this.#scale > this.element.clientWidth + 1;
    if (isCutOff && Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
      event.preventDefault();
      return this.pan(-event.deltaX, 0);
    }
    // The page keeps the wheel until the picture has focus, and when there is no more to zoom out.
    if (focusedNear(this.element) !== this.element || (this.#whole && event.deltaY >= 0)) return;
    event.preventDefault();
    const { left, top } = this.element.getBoundingClientRect();
    const pixels = clamp(event.deltaY * (event.deltaMode ? 30 : 1), -120, 120);
    const speed = event.ctrlKey ? 0.008 : 0.002; // a pinch arrives as small steps with Ctrl held
    this.zoom(Math.exp(-pixels * speed), event.clientX - left, event.clientY - top);
  }

  #drag(press, onClick) {
    if (press.button !== 0) return;
    const pressed = new AbortController();
    const listen = (type, listener) =>
      this.element.addEventListener(type, listener, { signal: pressed.signal });
    let last = press;
    this.element.setPointerCapture(press.pointerId);
    this.element.focus({ preventScroll: true });
    listen("pointermove", (event) => {
      const [right, down] = [event.clientX - last.clientX, event.clientY - last.clientY];
      if (last === press && Math.hypot(right, down) < DRAG_THRESHOLD) return;
      this.pan(right, down);
      last = event;
    });
    listen("pointerup", () => last === press && onClick(press.target));
    listen("lostpointercapture", () => pressed.abort());
  }
}
