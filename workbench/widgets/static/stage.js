// The graph with what surrounds it: its tools, keys, search, breadcrumbs and legend.

const STAGE_ICONS = {
  zoomIn: "M3.5 8h9M8 3.5v9",
  zoomOut: "M3.5 8h9",
  fit: "M2 5.5V2h3.5M10.5 2H14v3.5M14 10.5V14h-3.5M5.5 14H2v-3.5M6 6h4v4H6z",
  fold: "M4.5 2.5 8 6l3.5-3.5M4.5 13.5 8 10l3.5 3.5",
  arithmetic: "M4.5 2.5h-2v11h2M11.5 2.5h2v11h-2M6 6l4 4M10 6l-4 4",
  help: "M5.7 6a2.3 2.3 0 1 1 3.5 2c-.8.5-1.2.9-1.2 1.8M8 12.4v.1",
};
const HELP = [
  ["Double-click, Enter", "Open or close a layer"],
  ["Arrow keys", "Move the selection"],
  ["Drag, Shift + arrows", "Pan"],
  ["Wheel, after a click", "Scroll the graph"],
  ["Ctrl + wheel, + and −", "Zoom"],
  ["0", "Fit"],
  ["F", "Focus on the selection"],
  ["Backspace", "Go up one layer"],
  ["/", "Search; Enter goes to the next hit"],
  ["Esc", "Select nothing"],
];
/** @type {Record<string, [number, number]>} */
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

/**
 * @typedef {object} Chosen
 * @property {string | null} id The box or frame that shows the selection.
 * @property {number} reveals It is centred whenever this grows.
 * @property {string} details
 * @property {[token: string, title: string, isFocus: boolean][]} crumbs
 * @property {Record<string, [figure: string, words: string]>} answers By tab.
 */

class Stage {
  graph = new Graph();
  element = h("div", {
    class: "wb-stage",
    tabindex: 0,
    role: "application",
    "aria-label": "Model graph",
  });
  #link;
  #reveals = 0;
  /** @type {Chosen["crumbs"]} */
  #crumbs = [];
  /** The selection as Python last told it. @type {string | null} */
  #confirmed = null;
  #isSelecting = false;
  #toggledByClick = false;
  #trail = h("nav", { class: "wb-crumbs", "aria-label": "Layers" });
  #legend = h("div", { class: "wb-legend" });
  #notes = h("div", { class: "wb-warning wb-notes", role: "status", hidden: true });
  #help = h(
    "div",
    { class: "wb-help", hidden: true },
    HELP.flatMap(([keys, what]) => [h("b", {}, keys), h("span", {}, what)]),
  );
  footer = h("div", { class: "wb-footer" }, this.#trail, this.#legend);

  /** @param {Link} link */
  constructor(link) {
    this.#link = link;
    const { graph } = this;
    const { view } = graph;
    view.oncrowded = (width, height) =>
      graph.selected || link.latest("make_room", { width, height });
    this.search = new Search(link, {
      go: (token) => this.go(token),
      mark: (parts) => graph.markHits(parts),
      leave: () => this.focus(),
    });
    this.arithmetic = iconButton("Shape arithmetic", STAGE_ICONS.arithmetic, () =>
      link.ask("show_shape_arithmetic", {
        shown: this.arithmetic.getAttribute("aria-pressed") !== "true",
      }),
    );
    this.arithmetic.classList.add("wb-live-only");
    const tools = h(
      "div",
      { class: "wb-tools" },
      iconButton("Zoom in", STAGE_ICONS.zoomIn, () => view.zoom(1.3, undefined, undefined, true)),
      iconButton("Zoom out", STAGE_ICONS.zoomOut, () =>
        view.zoom(1 / 1.3, undefined, undefined, true),
      ),
      iconButton("Fit", STAGE_ICONS.fit, () => view.fit()),
      iconButton("Fold all", STAGE_ICONS.fold, () => link.ask("fold").then(() => view.start(true))),
      this.arithmetic,
      iconButton("Keys", STAGE_ICONS.help, () => this.#help.toggleAttribute("hidden")),
    );
    this.element.append(graph.canvas, this.#notes, graph.minimap.element, tools, this.#help);
    graph.canvas.addEventListener("click", (event) => {
      this.focus();
      this.#help.hidden = true;
      if (event.detail > 1) return;
      this.#select(graph.idAt(event));
      this.#toggledByClick = targetOf(event).closest(".wb-toggle") !== null;
      if (this.#toggledByClick) this.toggle(graph.idAt(event));
    });
    graph.canvas.addEventListener(
      "dblclick",
      (event) => this.#toggledByClick || this.toggle(graph.idAt(event)),
    );
  }

  close() {
    this.graph.view.close();
  }

  focus() {
    this.element.focus({ preventScroll: true });
  }

  /** Select and centre. @param {string} token */
  go(token) {
    this.#link.latest("select", { target: token, reveal: true }, () => this.#confirm());
  }

  /** @param {string | null} id @param {"toggle" | "unfold"} action */
  toggle(id, action = "toggle") {
    if (!this.graph.isGroup(id)) return;
    this.graph.anchor = id;
    this.#link.ask(action, { target: id });
  }

  /** A key anywhere in the view, unless it is the focused control's own. @param {KeyboardEvent} event */
  press(event) {
    const target = targetOf(event);
    const { graph } = this;
    const { selected, view } = graph;
    const arrow = ARROWS[event.key];
    const isTaken =
      target.matches("input:not([readonly])") ||
      (event.key === "Enter" && (event.shiftKey || target !== this.element)) ||
      (arrow && target.closest("select, .wb-side, .wb-dock, .wb-above"));
    if (isTaken || event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
    const action = {
      enter: () => this.toggle(graph.isGroup(selected) ? selected : graph.parentOf(selected)),
      escape: () => this.#select(null),
      backspace: () => this.#goUp(),
      "/": () => this.search.input.select(),
      "+": () => view.zoom(1.3),
      "=": () => view.zoom(1.3),
      "-": () => view.zoom(1 / 1.3),
      0: () => view.fit(),
      f: () => selected && this.#link.ask("focus", { target: selected }),
    }[event.key.toLowerCase()];
    if (arrow && event.shiftKey) view.pan(-80 * arrow[0], -80 * arrow[1], true);
    else if (arrow) this.#step(graph.neighbour(...arrow));
    else if (action) action();
    else return;
    if (arrow) this.focus();
    event.preventDefault();
    event.stopPropagation();
  }

  /** @param {Scene} scene */
  showScene(scene) {
    if (!scene.svg) return;
    this.graph.show(scene);
    Object.assign(this.#notes, { textContent: scene.notes.join(" "), hidden: !scene.notes.length });
    const { title, swatches, scale, low, high, unknown } = scene.legend;
    const blend = ([color, opacity]) =>
      `color-mix(in srgb, ${color} ${100 * opacity}%, transparent)`;
    const ramp = h("i", {
      class: "wb-ramp",
      style: `background: linear-gradient(90deg, ${scale.map(blend)})`,
    });
    this.#legend.replaceChildren(
      ...swatches.map(([name, [color]]) =>
        h("span", {}, h("i", { style: `background: ${color}` }), name),
      ),
      ...(scale.length ? [h("span", {}, `${title}:`), h("span", {}, low, ramp, high)] : []),
      ...(unknown ? [h("span", {}, h("i", { class: "wb-hatched" }), unknown)] : []),
    );
  }

  /** @param {Chosen} chosen */
  showSelection({ id = null, reveals = 0, crumbs = [] }) {
    const { graph } = this;
    if (!this.#isSelecting) graph.select(id);
    if (reveals !== this.#reveals && graph.rect(id)) graph.view.centre(graph.rect(id));
    [this.#confirmed, this.#reveals, this.#crumbs] = [id, reveals, crumbs];
    const crumb = ([target, name, isFocus]) =>
      h(
        "button",
        {
          class: "wb-link",
          title: `Focus on ${name}`,
          "aria-current": isFocus && "true",
          "data-focus": target,
        },
        name,
      );
    this.#trail.replaceChildren(...crumbs.map(crumb));
  }

  /** @param {string | null} id */
  #select(id) {
    if (this.#link.isGone) return;
    this.graph.select(id);
    this.#isSelecting = true;
    this.#link.latest("select", { target: id }, () => this.#confirm());
  }

  #confirm() {
    this.#isSelecting = false;
    this.graph.select(this.#confirmed);
  }

  /** @param {string | undefined} id */
  #step(id) {
    if (!id) return;
    this.#select(id);
    this.graph.view.keepInSight(this.graph.rect(id));
  }

  #goUp() {
    const parent = this.graph.parentOf(this.graph.selected);
    const focus = this.#crumbs.findIndex(([, , isFocus]) => isFocus);
    if (parent) this.#step(parent);
    else if (focus > 0) this.#link.ask("focus", { target: this.#crumbs[focus - 1][0] });
  }
}
