// A ranked list of nodes, operators or layers. It sorts by any column, and its layers fold.

const ROWS_AT_ONCE = 150;

/**
 * @typedef {object} Entry
 * @property {number} index What Python selects it by.
 * @property {string} name
 * @property {string} whole
 * @property {string} kind
 * @property {string[]} texts
 * @property {number[]} sizes
 * @property {string} [color]
 * @property {number} [depth] Only layers have one. Each comes before those inside it.
 */

class Ranking {
  #link;
  #model;
  #groupings = h("div", { class: "wb-toolbar" });
  #headings = h("div", { class: "wb-ranked-headings" });
  #list = h("div", { class: "wb-ranked-list" });
  element = h("div", { class: "wb-ranked" }, this.#groupings, this.#headings, this.#list);
  /** The index of a figure, or -1 for the name. Null keeps Python's order. @type {number | null} */
  #column = null;
  #isReversed = false;
  #limit = ROWS_AT_ONCE;
  /** Layers that were opened or closed, by their index. @type {Map<number, boolean>} */
  #isOpen = new Map();

  /** @param {WidgetModel} model @param {Link} link */
  constructor(model, link) {
    [this.#model, this.#link] = [model, link];
    const { groupings, headings, isRanked } = model.get("_content");
    if (!isRanked) this.#column = 0;
    const choose = (by) => {
      this.element.classList.remove("wb-put-away");
      model.set("by", by);
      model.save_changes();
    };
    this.#groupings.append(
      ...Object.entries(groupings).map(([by, label]) =>
        h("button", { class: "wb-button", "data-by": by, onclick: () => choose(by) }, label),
      ),
    );
    const putAway = () => this.element.classList.toggle("wb-put-away");
    this.#groupings.append(iconButton("Hide or show the list", "m4 10 4-4 4 4", putAway));
    this.#headings.append(
      ...["Name", ...headings].map((text, index) =>
        h("button", { title: `Sort by ${text}`, onclick: () => this.#sort(index - 1) }, text),
      ),
    );
    for (const trait of ["by", "_marked"]) link.watch(trait, () => this.#reveal());
    this.resizes = new ResizeObserver(() => this.#scroll());
    this.resizes.observe(this.#list);
  }

  /** @returns {Entry[]} */
  get #entries() {
    return this.#model.get("_content").lists[this.#model.get("by")] ?? [];
  }

  /** @param {number} column */
  #sort(column) {
    this.#isReversed = column === this.#column && !this.#isReversed;
    this.#column = column;
    this.#draw();
    this.#list.scrollTop = 0;
  }

  /** @param {Entry[]} entries */
  #sorted(entries) {
    const column = this.#column;
    if (column === null) return entries;
    const order = (a, b) =>
      column < 0
        ? a.whole.localeCompare(b.whole, "en", { numeric: true })
        : b.sizes[column] - a.sizes[column];
    return entries.toSorted((a, b) => (this.#isReversed ? order(b, a) : order(a, b)));
  }

  /** The entry around each layer. @returns {Map<Entry, Entry | undefined>} */
  #parents() {
    const path = [];
    return new Map(
      this.#entries.map((entry) => {
        if (entry.depth === undefined) return [entry, undefined];
        path[entry.depth] = entry;
        return [entry, path[entry.depth - 1]];
      }),
    );
  }

  /** Open the layers around what is selected, and scroll to it. */
  #reveal() {
    const parents = this.#parents();
    const marked = this.#entries.find(({ index }) => this.#model.get("_marked").includes(index));
    for (let layer = parents.get(marked); layer; layer = parents.get(layer))
      this.#isOpen.set(layer.index, true);
    this.#draw();
    this.#scroll();
  }

  /** Unlike scrollIntoView, this leaves the notebook where it is. */
  #scroll() {
    const list = this.#list;
    const row = /** @type {HTMLElement} */ (list.querySelector("[aria-pressed=true]"));
    const top = row?.parentElement.offsetTop - list.scrollTop;
    if (top < 0 || top + row?.offsetHeight > list.clientHeight)
      list.scrollTop += top - list.clientHeight / 2;
  }

  #draw() {
    const { pages, leftOut, empty } = this.#model.get("_content");
    const [by, marked, entries] = [
      this.#model.get("by"),
      this.#model.get("_marked"),
      this.#entries,
    ];
    const hadFocus = this.#list.contains(document.activeElement);
    for (const button of this.#groupings.querySelectorAll("[data-by]"))
      button.setAttribute("aria-pressed", `${button.getAttribute("data-by") === by}`);
    for (const [index, heading] of [...this.#headings.children].entries()) {
      heading.setAttribute(
        "data-order",
        index - 1 !== this.#column ? "" : this.#isReversed === index > 0 ? "▴" : "▾",
      );
    }
    this.#headings.hidden = !entries.length;
    if (by in pages) {
      this.#list.innerHTML = pages[by]; // Python has escaped every name in it.
      return;
    }
    const parents = this.#parents();
    const children = Map.groupBy(entries, (entry) => parents.get(entry));
    const largest =
      entries.reduce(
        (most, { sizes: [size] }) => (size < 1e300 ? Math.max(most, size) : most),
        0,
      ) || 1;
    const rowsIn = (/** @type {Entry | undefined} */ parent) =>
      this.#sorted(children.get(parent) ?? []).flatMap((entry, rank) => {
        const isMarked = marked.includes(entry.index);
        if (rank >= this.#limit && !parent && !isMarked) return [];
        const isOpen = children.has(entry)
          ? (this.#isOpen.get(entry.index) ?? entry.depth < 2)
          : null;
        return [this.#row(entry, largest, isMarked, isOpen), ...(isOpen ? rowsIn(entry) : [])];
      });
    const rest = (children.get(undefined)?.length ?? 0) - this.#limit;
    const more = () => {
      this.#limit *= 3;
      this.#draw();
    };
    const end =
      rest > 0
        ? h("button", { class: "wb-button", onclick: more }, `${rest.toLocaleString("en")} more`)
        : by === "node" && leftOut
          ? `${leftOut.toLocaleString("en")} smaller ones are in table().`
          : entries.length
            ? ""
            : empty;
    this.#list.replaceChildren(...rowsIn(undefined), h("div", { class: "wb-note" }, end));
    if (hadFocus)
      /** @type {HTMLElement} */ (
        this.#list.querySelector("[aria-pressed=true]") ?? this.#groupings.firstChild
      ).focus({ preventScroll: true });
  }

  /** @param {Entry} entry @param {number} largest @param {boolean} isMarked @param {boolean | null} isOpen */
  #row({ index, name, whole, kind, texts, sizes, color, depth }, largest, isMarked, isOpen) {
    const fold = () => {
      this.#isOpen.set(index, !isOpen);
      this.#draw();
    };
    const style = `--share: ${100 * clamp(sizes[0] / largest, 0, 1)}%; --fill: ${color ?? "#8c8c8c"}; --indent: ${depth === undefined ? 0 : 12 * depth + 14}px`;
    return h(
      "div",
      { class: "wb-ranked-line", style },
      h(
        "button",
        {
          class: "wb-ranked-row",
          title: whole,
          "aria-pressed": `${isMarked}`,
          onclick: () => this.#link.latest("select", { index }),
        },
        h(
          "span",
          { class: "wb-ranked-name" },
          h("span", {}, h("bdi", {}, name)),
          h("small", {}, kind),
        ),
        texts.map((text) => h("span", {}, text)),
      ),
      isOpen !== null &&
        h(
          "button",
          {
            class: "wb-fold",
            "aria-label": `Fold ${name}`,
            "aria-expanded": `${isOpen}`,
            onclick: fold,
          },
          "›",
        ),
    );
  }
}

export default {
  /** @param {{model: WidgetModel, el: HTMLElement}} context */
  render({ model, el }) {
    const link = new Link(model, el);
    const ranking = new Ranking(model, link);
    el.append(ranking.element);
    return () => {
      ranking.resizes.disconnect();
      link.close();
    };
  },
};
