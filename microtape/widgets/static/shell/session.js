// What one view of an inspector knows: the traits shared with Python, and its own settings.

const TRAITS = ["selected", "step", "order", "wrt", "mode", "backward_pass"];
const SCENE_TRAITS = ["_scene", "_view", "_query", "_matches"];
const ARRAY_TRAITS = ["_asked_pages", "_pages"];
const EXPLORER_TRAITS = ["values", "plotted", "_controls", "_curve"];
const NO_KERNEL = "The kernel that made this is gone. For all the controls, run this cell again.";

export class Session {
  #model;
  #ending = new AbortController();
  #watchers = [];
  #changed = new Set();
  #own = {
    block: null, // the selected block or overview card; `selected` holds nodes only
    retained: true,
    detached: true,
    orders: true,
    widths: false,
    playing: false,
    waiting: false,
    notice: "",
    predictions: new Map(),
  };

  /** It is `live` if Python can answer, and keeps the settings of an `earlier` session. */
  constructor(model, live, earlier) {
    this.#model = model;
    this.signal = this.#ending.signal;
    this.live = live;
    const notice = live || model.offline ? "" : NO_KERNEL;
    if (earlier) this.#own = { ...earlier.#own, waiting: false, notice };
    for (const name of [...TRAITS, ...SCENE_TRAITS, ...ARRAY_TRAITS, ...EXPLORER_TRAITS]) {
      this.#listen(`change:${name}`, () => this.#announce(name));
    }
    this.#listen("msg:custom", ({ notice }) => this.set({ waiting: false, notice }));
  }

  /** Fire `signal`, which ends every listener. */
  end() {
    this.#ending.abort();
  }

  get scene() {
    return this.get("_scene");
  }

  /** The id of the selected node or block, or null. */
  get selection() {
    return this.get("selected") ?? this.get("block");
  }

  get(name) {
    return name in this.#own ? this.#own[name] : this.#model.get(name);
  }

  set(changes) {
    for (const [name, value] of Object.entries(changes)) {
      if (!(name in this.#own)) this.#model.set(name, value);
      else if (this.#own[name] !== value) {
        this.#own[name] = value;
        this.#announce(name);
      }
    }
    const isShared = Object.keys(changes).some((name) => !(name in this.#own));
    if (isShared && this.live) this.#model.save_changes();
  }

  /** Make a change that only Python can carry out. */
  request(changes) {
    const differs = ([name, value]) => JSON.stringify(this.get(name)) !== JSON.stringify(value);
    if (!this.live) this.set({ notice: "That needs a running kernel." });
    else if (Object.entries(changes).some(differs)) this.set({ ...changes, waiting: true });
  }

  select(id) {
    const isBlock = typeof id === "string"; // nodes have numbers
    this.set({ selected: isBlock ? null : id, block: isBlock ? id : null });
  }

  changeView(changes) {
    this.request({ _view: { ...this.get("_view"), ...changes } });
  }

  setFolded(block, fold) {
    const view = this.get("_view");
    const update = (ids, add) => [...ids.filter((id) => id !== block), ...(add ? [block] : [])];
    this.changeView({ folded: update(view.folded, fold), unfolded: update(view.unfolded, !fold) });
    if (fold && this.live) this.select(block);
  }

  /** Run `update` now, and once after each batch of changes to any of `names`. */
  watch(names, update) {
    this.#watchers.push({ names, update });
    update();
  }

  #listen(event, callback) {
    this.#model.on(event, callback);
    this.signal.addEventListener("abort", () => this.#model.off(event, callback));
  }

  #announce(name) {
    if (this.#changed.size === 0) queueMicrotask(() => this.#runWatchers());
    this.#changed.add(name);
  }

  #runWatchers() {
    const changed = this.#changed;
    this.#changed = new Set();
    for (const { names, update } of this.#watchers) {
      if (names.some((name) => changed.has(name))) update();
    }
  }
}
