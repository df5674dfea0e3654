// Finding a node or a title. Python searches the whole graph; a saved page, what it shows.

import { button, div, fill, focusedNear, html, span } from "../shell/dom.js";

const FLASH = { duration: 450, iterations: 3 }; // milliseconds
const PATIENCE_FOR_MATCHES = 1500; // milliseconds, since the kernel may be busy

export function searchBox(session, viewport) {
  let matches = [];
  let current = 0;
  let isChoosing = false; // Enter waits for Python's answer, which may know a better match
  let timer;
  const list = html("div", { class: "mt-popup", role: "listbox", hidden: true });
  const input = html("input", {
    type: "search",
    placeholder: "Find",
    "aria-label": "Find a node",
    oninput: () => {
      current = 0;
      session.set({ _query: input.value.trim() });
    },
    onblur: () => (list.hidden = true),
    onfocus: () => update(),
    onkeydown: (event) => {
      const move = { ArrowDown: 1, ArrowUp: matches.length - 1 }[event.key];
      isChoosing = event.key === "Enter";
      clearTimeout(timer);
      if (isChoosing) timer = setTimeout(() => update(true), PATIENCE_FOR_MATCHES);
      if (move !== undefined && matches.length) current = (current + move) % matches.length;
      else if (!isChoosing) return;
      event.preventDefault();
      update();
    },
  });

  function choose({ id, label }) {
    input.value = "";
    session.set({ _query: "" });
    viewport.element.focus({ preventScroll: true });
    const result = session.scene.cards[id]?.id ?? id; // an overview card stands for its result
    if (id === null) pointAtTitle(viewport, label);
    else if (result !== id) session.set({ selected: result, block: id });
    else session.select(id);
  }

  function update(isOutOfPatience = false) {
    const query = input.value.trim();
    const answered = session.get("_matches");
    const { found, count } =
      answered.query === query ? answered : searchScene(session.scene.search, query);
    list.hidden = !query || focusedNear(input) !== input;
    matches = found;
    current = Math.min(current, Math.max(found.length - 1, 0));
    if (isChoosing && (answered.query === query || !session.live || isOutOfPatience)) {
      isChoosing = false;
      if (query && found.length) return choose(found[current]);
    }
    const options = found.map((match, index) => {
      const aside = match.id === null ? " · title" : match.formula && ` = ${match.formula}`;
      return button([match.label, span("mt-muted", aside)], () => choose(match), {
        role: "option",
        tabindex: -1,
        "aria-selected": String(index === current),
        onmousedown: (event) => event.preventDefault(), // or the list would close before the click
      });
    });
    const more = (count - found.length).toLocaleString("en");
    fill(
      list,
      options,
      count === 0 && div("mt-muted", "Nothing has that name."),
      count > found.length && div("mt-muted mt-more", `${more} more. Type on to narrow them.`),
    );
  }

  session.watch(["_query", "_matches"], update);
  return div("mt-search", input, list);
}

/** As `text/search.py` does it, for what is on screen. */
function searchScene({ entries, typed, most }, query) {
  const letters = [...query.normalize("NFKC").toLowerCase().replace(/\s/g, "")];
  const wanted = letters.map((letter) => typed[letter] ?? letter).join("");
  const tests = [
    ({ name }) => name === wanted,
    ({ name }) => name.startsWith(wanted),
    ({ name }) => name.includes(wanted),
    ({ rest }) => rest.includes(wanted),
  ];
  const hits = wanted ? [...new Set(tests.flatMap((test) => entries.filter(test)))] : [];
  return { found: hits.slice(0, most), count: hits.length };
}

/** A title cannot be selected, so it blinks. A lane's has an arrow beside it. */
function pointAtTitle(viewport, label) {
  const texts = [...viewport.element.querySelectorAll("text:not([data-selected] *)")];
  const bare = (text) => text.textContent.replace(/^← | [→↓↑]$/g, "");
  const titles = texts.filter((text) => bare(text) === label);
  if (!titles.length) titles.push(...texts.filter((text) => text.textContent.includes(label)));
  viewport.magnify(titles[0]);
  viewport.scrollTo(titles[0]);
  for (const title of titles) title.animate({ opacity: [1, 0.1, 1] }, FLASH);
}
