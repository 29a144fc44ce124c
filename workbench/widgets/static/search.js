// The search field. It lists the hits a page at a time, marks them all, and steps through them.

/** @typedef {[token: string, name: string, kind: string]} Hit */

class Search {
  #link;
  #graph;
  /** @type {Hit[]} */
  #hits = [];
  #count = 0;
  #active = 0;
  #isAtActive = false; // Once the graph has gone to a hit, Enter goes on to the next.
  #answered = "";
  #counter = h("output", { class: "wb-hit-count" });
  #list = h("div", {
    class: "wb-hits",
    role: "listbox",
    hidden: true,
    onmousedown: (event) => event.preventDefault(),
    onscroll: () =>
      this.#list.scrollTop + 2 * this.#list.clientHeight > this.#list.scrollHeight &&
      this.#load(this.#hits.length),
  });
  #steps = h(
    "span",
    { class: "wb-hit-steps", hidden: true },
    this.#counter,
    iconButton("Previous hit", "m4 10 4-4 4 4", () => this.#visit(this.#active - 1)),
    iconButton("Next hit", "m4 6 4 4 4-4", () => this.#next()),
  );
  input = h("input", {
    class: "wb-field",
    type: "search",
    placeholder: "Search",
    "aria-label": "Search",
    title: "Find a node, layer, operator or tensor",
    spellcheck: "false",
    oninput: () => this.#ask(),
    onclick: () => this.#list.toggleAttribute("hidden", !this.input.value.trim()),
    onblur: () => this.#list.toggleAttribute("hidden", true),
    onkeydown: (event) => this.#press(event),
  });
  element = h("div", { class: "wb-search" }, this.input, this.#steps, this.#list);

  /**
   * @param {Link} link
   * @param {{go(token: string): void, mark(parts: string[]): void, leave(): void}} graph
   */
  constructor(link, graph) {
    [this.#link, this.#graph] = [link, graph];
  }

  #ask(then = () => {}) {
    const query = this.input.value;
    this.#link.latest("search", { query }, (result) => {
      if (!result) return;
      [this.#hits, this.#count, this.#answered] = [[], result.count, query];
      [this.#active, this.#isAtActive] = [0, false];
      this.#list.replaceChildren(
        result.count ? "" : h("div", { class: "wb-note" }, "Nothing matches."),
      );
      this.#list.hidden = !query.trim() || !this.input.matches(":focus");
      this.#steps.hidden = !result.count;
      this.#graph.mark(result.parts);
      this.#append(result.hits);
      this.#highlight();
      then();
    });
  }

  /** @param {Hit[]} hits */
  #append(hits) {
    for (const hit of hits) {
      const index = this.#hits.push(hit) - 1;
      this.#list.append(
        h(
          "div",
          { role: "option", onclick: () => this.#visit(index) },
          h("code", {}, hit[1]),
          h("small", {}, hit[2]),
        ),
      );
    }
  }

  /** Fetch pages until the hit at `index` is here. @param {number} index */
  async #load(index) {
    const query = this.#answered;
    while (this.#hits.length <= Math.min(index, this.#count - 1)) {
      const start = this.#hits.length;
      const result = await this.#link.ask("search", { query, start });
      if (!result?.hits.length || query !== this.#answered) return;
      if (start === this.#hits.length) this.#append(result.hits);
    }
  }

  #next() {
    this.#visit(this.#active + Number(this.#isAtActive));
  }

  /** @param {number} index */
  async #visit(index) {
    if (!this.#count) return;
    [this.#active, this.#isAtActive] = [(index + this.#count) % this.#count, true];
    this.#list.hidden = true;
    await this.#load(this.#active);
    this.#highlight();
    if (this.#hits[this.#active]) this.#graph.go(this.#hits[this.#active][0]);
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.isComposing) return;
    if (step && this.#list.hidden) this.#visit(this.#active + step);
    else if (step) {
      [this.#active, this.#isAtActive] = [
        clamp(this.#active + step, 0, this.#hits.length - 1),
        false,
      ];
      this.#highlight();
    } else if (event.key === "Enter") {
      if (this.#answered === this.input.value) this.#next();
      else this.#ask(() => this.#next());
    } else if (event.key === "Escape") {
      this.input.value = "";
      this.#graph.leave();
      this.#ask();
    } else return;
    event.preventDefault();
    event.stopPropagation();
  }

  #highlight() {
    const rows = [...this.#list.querySelectorAll("[role=option]")];
    for (const [index, row] of rows.entries())
      row.setAttribute("aria-selected", `${index === this.#active}`);
    rows[this.#active]?.scrollIntoView({ block: "nearest" });
    this.#counter.value = `${this.#active + 1} of ${this.#count.toLocaleString("en")}`;
  }
}
