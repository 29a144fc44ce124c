// The search field, with its list of hits.

class Search {
  #link;
  #choose;
  #hits = [];
  #active = 0;
  #answered = "";
  #list = h("div", {
    class: "wb-hits",
    role: "listbox",
    hidden: true,
    onmousedown: (e) => e.preventDefault(),
  });
  input = h("input", {
    class: "wb-field",
    type: "search",
    placeholder: "Search",
    "aria-label": "Search",
    title: "Find a node, layer, operator or tensor",
    spellcheck: "false",
    oninput: () => this.#ask(),
    onfocus: () => this.input.value && this.#ask(),
    onblur: () => (this.#list.hidden = true),
    onkeydown: (event) => this.#press(event),
  });
  element = h("div", { class: "wb-search" }, this.input, this.#list);

  /** `choose` gets the token of a hit, or null when the search is left. */
  constructor(link, choose) {
    this.#link = link;
    this.#choose = choose;
  }

  #ask(then = () => {}) {
    const query = this.input.value;
    this.#link.latest("search", { query }, (result) => {
      if (!result) return;
      [this.#hits, this.#active, this.#answered] = [result.hits, 0, query];
      const rows = result.hits.map(([token, name, kind]) =>
        h(
          "div",
          { role: "option", onclick: () => this.#choose(token) },
          h("code", {}, name),
          h("small", {}, kind),
        ),
      );
      const rest = result.count - rows.length;
      const remark = !rows.length
        ? "Nothing matches."
        : rest
          ? `and ${rest.toLocaleString()} more`
          : null;
      this.#list.replaceChildren(
        ...rows,
        ...(remark ? [h("div", { class: "wb-note" }, remark)] : []),
      );
      this.#list.hidden = !query.trim() || !this.input.matches(":focus");
      this.#highlight();
      then();
    });
  }

  #press(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const take = () => this.#hits.length && this.#choose(this.#hits[this.#active][0]);
    if (event.isComposing) return;
    if (step) {
      this.#active = clamp(this.#active + step, 0, this.#hits.length - 1);
      this.#highlight();
    } else if (event.key === "Enter") {
      if (this.#answered === this.input.value) take();
      else this.#ask(take);
    } else if (event.key === "Escape") this.#choose(null);
    else return;
    event.preventDefault();
    event.stopPropagation();
  }

  #highlight() {
    const rows = [...this.#list.querySelectorAll("[role=option]")];
    rows.forEach((row, index) => row.setAttribute("aria-selected", index === this.#active));
    rows[this.#active]?.scrollIntoView({ block: "nearest" });
  }
}
