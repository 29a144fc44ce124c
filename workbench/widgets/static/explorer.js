// The explorer's view: a toolbar over the graph, with the side panel beside it.

const ICONS = {
  zoomIn: "M3.5 8h9M8 3.5v9",
  zoomOut: "M3.5 8h9",
  fit: "M2 5.5V2h3.5M10.5 2H14v3.5M14 10.5V14h-3.5M5.5 14H2v-3.5M6 6h4v4H6z",
  fold: "M4.5 2.5 8 6l3.5-3.5M4.5 13.5 8 10l3.5 3.5",
  fullScreen: "M9.5 2.5h4v4M13.5 2.5 9 7M6.5 13.5h-4v-4M2.5 13.5 7 9",
  panel: "M2 3h12v10H2zM10 3v10",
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
  ["/", "Search"],
  ["Esc", "Select nothing"],
];
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

class ExplorerView {
  #graph = new Graph();
  #link;
  #search;
  #reveals = 0;
  #crumbs = [];
  #confirmed = null; // The selection as Python last told it.
  #isSelecting = false;
  #toggledByClick = false;
  #colors = h("select", { class: "wb-field", "aria-label": "Colour by", title: "Colour by" });
  #arithmetic = h(
    "button",
    { class: "wb-button", title: "Show the nodes that only compute sizes" },
    "Shape arithmetic",
  );
  #axes = h("div", { class: "wb-axes" });
  #trail = h("nav", { class: "wb-crumbs", "aria-label": "Layers" });
  #legend = h("div", { class: "wb-legend" });
  #notes = h("div", { class: "wb-warning wb-notes", role: "status", hidden: true });
  #panel = h("aside", { class: "wb-panel", "aria-label": "Details" });
  #help = h(
    "div",
    { class: "wb-help", hidden: true },
    HELP.flatMap(([keys, what]) => [h("b", {}, keys), h("span", {}, what)]),
  );
  #stage = h("div", {
    class: "wb-stage",
    tabindex: 0,
    role: "application",
    "aria-label": "Model graph",
  });

  constructor(model, el) {
    const link = (this.#link = new Link(model, el));
    const graph = this.#graph;
    this.#search = new Search(link, (token) => {
      if (token) this.#go(token);
      this.#stage.focus({ preventScroll: true });
    });
    const panelButton = iconButton("Side panel", ICONS.panel, () => {
      model.set("panel", !model.get("panel"));
      model.save_changes();
    });
    const fullScreen = () =>
      document.fullscreenElement ? document.exitFullscreen() : el.requestFullscreen?.();
    const toolbar = h(
      "div",
      { class: "wb-toolbar" },
      [
        this.#search.element,
        this.#colors,
        this.#arithmetic,
        this.#axes,
        h("span", { class: "wb-spacer" }),
      ],
      h(
        "span",
        { class: "wb-actions" },
        panelButton,
        iconButton("Full screen", ICONS.fullScreen, fullScreen),
      ),
    );
    this.#stage.append(graph.canvas, this.#notes, this.#tools(), this.#help);
    const footer = h("div", { class: "wb-footer" }, this.#trail, this.#legend);
    const frame = h(
      "div",
      { class: "wb-window" },
      toolbar,
      h("div", { class: "wb-split" }, this.#stage, this.#panel),
      footer,
    );
    el.classList.add("wb-explorer");
    el.append(frame);
    this.#listen();

    link.watch("height", (height) => frame.style.setProperty("--wb-height", `${height}px`));
    link.watch("panel", (shown) => {
      this.#panel.hidden = !shown;
      panelButton.setAttribute("aria-pressed", shown);
    });
    link.watch("_controls", (controls) => this.#showControls(controls));
    // These refer to each other's ids, and may change in any order within one message.
    const shown = {};
    const update = () => {
      const changed = (name) => shown[name] !== model.get(name) && (shown[name] = model.get(name));
      if (changed("_scene")) this.#showScene(shown._scene);
      if (changed("_selection")) this.#showSelection(shown._selection);
      if (changed("_progress")) graph.mark(shown._progress);
    };
    for (const name of ["_scene", "_selection", "_progress"]) link.watch(name, update);
  }

  close() {
    this.#link.close();
    this.#graph.view.close();
  }

  #tools() {
    const { view } = this.#graph;
    return h(
      "div",
      { class: "wb-tools" },
      iconButton("Zoom in", ICONS.zoomIn, () => view.zoom(1.3, undefined, undefined, true)),
      iconButton("Zoom out", ICONS.zoomOut, () => view.zoom(1 / 1.3, undefined, undefined, true)),
      iconButton("Fit", ICONS.fit, () => view.fit()),
      iconButton("Fold all", ICONS.fold, () => this.#link.ask("fold").then(() => view.start(true))),
      iconButton("Keys", ICONS.help, () => (this.#help.hidden = !this.#help.hidden)),
    );
  }

  #listen() {
    const [graph, link] = [this.#graph, this.#link];
    graph.canvas.addEventListener("click", (event) => {
      this.#stage.focus({ preventScroll: true });
      this.#help.hidden = true;
      if (event.detail > 1) return;
      this.#select(graph.idAt(event));
      this.#toggledByClick = event.target.closest(".wb-toggle") !== null;
      if (this.#toggledByClick) this.#toggle(graph.idAt(event));
    });
    graph.canvas.addEventListener(
      "dblclick",
      (event) => this.#toggledByClick || this.#toggle(graph.idAt(event)),
    );
    this.#stage.addEventListener("keydown", (event) => this.#press(event));
    this.#colors.onchange = () => link.latest("paint", { name: this.#colors.value });
    this.#arithmetic.onclick = () =>
      link.ask("show_shape_arithmetic", {
        shown: this.#arithmetic.getAttribute("aria-pressed") !== "true",
      });
    this.#axes.onchange = () =>
      link.latest("resize", {
        sizes: [...this.#axes.querySelectorAll("input")].map((input) => input.value),
      });
    this.#panel.onclick = (event) => {
      const { go, toggle, unfold, focus, read } = event.target.closest("button")?.dataset ?? {};
      if (go) this.#go(go);
      if (toggle) this.#toggle(toggle);
      if (unfold) this.#toggle(unfold, "unfold");
      if (focus) link.ask("focus", { target: focus });
      if (read) link.ask("read");
    };
  }

  #press(event) {
    if (event.target !== this.#stage || event.ctrlKey || event.metaKey || event.altKey) return;
    const graph = this.#graph;
    const { selected, view } = graph;
    const arrow = ARROWS[event.key];
    const action = {
      Enter: () => this.#toggle(graph.isGroup(selected) ? selected : graph.parentOf(selected)),
      Escape: () => this.#select(null),
      Backspace: () => this.#goUp(),
      "/": () => this.#search.input.select(),
      "+": () => view.zoom(1.3),
      "=": () => view.zoom(1.3),
      "-": () => view.zoom(1 / 1.3),
      0: () => view.fit(),
      f: () => selected && this.#link.ask("focus", { target: selected }),
    }[event.key];
    if (arrow && event.shiftKey) view.pan(-80 * arrow[0], -80 * arrow[1], true);
    else if (arrow) this.#step(graph.neighbour(...arrow));
    else if (action && !(event.shiftKey && event.key === "Enter")) action();
    else return;
    event.preventDefault();
    event.stopPropagation();
  }

  #select(id) {
    this.#graph.select(id);
    this.#isSelecting = true;
    this.#link.latest("select", { target: id }, () => {
      this.#isSelecting = false;
      this.#graph.select(this.#confirmed);
    });
  }

  #step(id) {
    if (!id) return;
    this.#select(id);
    this.#graph.view.keepInSight(this.#graph.rect(id));
  }

  #go(token) {
    this.#link.ask("select", { target: token, reveal: true });
  }

  #goUp() {
    const parent = this.#graph.parentOf(this.#graph.selected);
    const focus = this.#crumbs.findIndex(([, , isFocus]) => isFocus);
    if (parent) this.#step(parent);
    else if (focus > 0) this.#link.ask("focus", { target: this.#crumbs[focus - 1][0] });
  }

  #toggle(id, action = "toggle") {
    if (!this.#graph.isGroup(id)) return;
    this.#graph.anchor = id;
    this.#link.ask(action, { target: id });
  }

  #showScene(scene) {
    if (!scene.svg) return;
    this.#graph.show(scene);
    Object.assign(this.#notes, { textContent: scene.notes.join(" "), hidden: !scene.notes.length });
    const { title, swatches, scale, low, high } = scene.legend;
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
    );
  }

  #showSelection({ id = null, reveals = 0, details = "", crumbs = [] }) {
    const graph = this.#graph;
    if (!this.#isSelecting) graph.select(id);
    if (id !== this.#confirmed) this.#panel.scrollTop = 0;
    if (reveals !== this.#reveals && graph.rect(id)) graph.view.centre(graph.rect(id));
    [this.#confirmed, this.#reveals, this.#crumbs] = [id, reveals, crumbs];
    this.#panel.innerHTML = details; // Python has escaped every name in it.
    this.#panel.classList.toggle("wb-overview", id === null);
    this.#trail.replaceChildren(
      ...crumbs.map(([target, name, isFocus]) => {
        const onclick = () => this.#link.ask("focus", { target });
        return h(
          "button",
          {
            class: "wb-link",
            title: `Focus on ${name}`,
            "aria-current": isFocus && "true",
            onclick,
          },
          name,
        );
      }),
    );
  }

  #showControls({ colors = [], color, shapeArithmetic, axes = [] }) {
    this.#colors.replaceChildren(
      ...colors.map(([value, name]) => h("option", { value, selected: value === color }, name)),
    );
    this.#arithmetic.setAttribute("aria-pressed", Boolean(shapeArithmetic));
    if (this.#axes.children.length !== axes.length) {
      const field = () => h("input", { class: "wb-field", inputmode: "numeric" });
      this.#axes.replaceChildren(...axes.map(([name]) => h("label", {}, name, field())));
    }
    this.#axes.querySelectorAll("input").forEach((input, index) => {
      const [, size, assumed] = axes[index];
      input.placeholder = "any";
      input.title = `While this is empty, shapes keep the name and costs assume ${assumed}.`;
      if (!input.matches(":focus")) input.value = size ?? "";
    });
  }
}

export default {
  render({ model, el }) {
    const view = new ExplorerView(model, el);
    return () => view.close();
  },
};
