// The view: a toolbar, the graph with a heading and a dock, and the side panel's tabs.

const FULL_SCREEN = "M9.5 2.5h4v4M13.5 2.5 9 7M6.5 13.5h-4v-4M2.5 13.5 7 9";
const SIDE_PANEL = "M2 3h12v10H2zM10 3v10";
const TOOLS = [
  ["run", "Run", "Run the model, and show each node's values"],
  ["profile", "Profile", "Time each node"],
  ["find_nan", "Find NaN", "Find where a NaN or an overflow starts"],
];

/**
 * @typedef {object} Controls
 * @property {[key: string, title: string][]} colors
 * @property {string} color
 * @property {boolean} shapeArithmetic
 * @property {[name: string, size: number | null, assumed: number][]} axes
 * @property {boolean} areSizesFixed
 * @property {boolean} hasInputs
 * @property {boolean} canSample
 * @property {string} heading
 * @property {boolean} [isSaved]
 */

class View {
  #el;
  #link;
  #stage;
  #side;
  #colors = h("select", { class: "wb-field", "aria-label": "Colour by", title: "Colour by" });
  #axes = h("div", { class: "wb-axes" });
  #heading = h("div", { class: "wb-findings" });
  #tools = h("span", { class: "wb-actions wb-live-only" });
  #sample = h(
    "button",
    {
      class: "wb-button wb-live-only",
      title: "Make inputs of these sizes, to run or profile the model",
    },
    "Sample inputs",
  );

  /** @param {WidgetModel} model @param {HTMLElement} el */
  constructor(model, el) {
    const link = new Link(model, el);
    [this.#el, this.#link] = [el, link];
    const stage = new Stage(link);
    const side = new Side(link, model.widget_manager);
    [this.#stage, this.#side] = [stage, side];
    const panelButton = iconButton("Side panel", SIDE_PANEL, () => {
      model.set("panel", !model.get("panel"));
      model.save_changes();
    });
    const fullScreen = iconButton("Full screen", FULL_SCREEN, () =>
      document.fullscreenElement ? document.exitFullscreen() : el.requestFullscreen(),
    );
    this.#tools.append(
      ...TOOLS.map(([action, label, title]) =>
        h("button", { class: "wb-button", title, onclick: () => link.ask(action) }, label),
      ),
    );
    const actions = h(
      "span",
      { class: "wb-actions wb-end" },
      this.#sample,
      this.#tools,
      panelButton,
      fullScreen,
    );
    const toolbar = h(
      "div",
      { class: "wb-toolbar" },
      stage.search.element,
      this.#colors,
      this.#axes,
      actions,
    );
    const main = h(
      "div",
      { class: "wb-main" },
      this.#heading,
      stage.element,
      stage.footer,
      side.dock,
    );
    const split = h("div", { class: "wb-split" }, main, side.element);
    const frame = h("div", { class: "wb-window" }, link.notices, side.above, toolbar, split);
    el.classList.add("wb-view", "wb-explorer");
    el.append(frame);
    this.#listen();

    link.watch("height", (height) => frame.style.setProperty("--wb-height", `${height}px`));
    link.watch("panel", (shown) => {
      side.element.hidden = !shown;
      panelButton.setAttribute("aria-pressed", shown);
    });
    // These refer to each other's ids, and may change in any order within one message.
    const painters = {
      _controls: (controls) => this.#showControls(controls),
      _parts: (parts) => side.showParts(parts),
      _scene: (scene) => stage.showScene(scene),
      _selection: (selection) => {
        stage.showSelection(selection);
        side.showSelection(selection);
      },
      _progress: (progress) => stage.graph.mark(progress),
    };
    const shown = {};
    const update = () => {
      const hadFocus = el.contains(document.activeElement);
      for (const [trait, paint] of Object.entries(painters)) {
        if (shown[trait] === model.get(trait)) continue;
        shown[trait] = model.get(trait);
        paint(shown[trait]);
      }
      // With its button gone, the focus would fall to the notebook, where keys edit cells.
      if (
        hadFocus &&
        !(el.contains(document.activeElement) && document.activeElement.checkVisibility())
      )
        stage.focus();
    };
    for (const trait of Object.keys(painters)) link.watch(trait, update);
  }

  close() {
    this.#link.close();
    this.#stage.close();
    this.#side.close();
  }

  #listen() {
    const [link, stage] = [this.#link, this.#stage];
    this.#el.addEventListener("keydown", (event) => stage.press(event), { capture: true });
    this.#heading.onclick = (event) =>
      targetOf(event).matches("[data-more]") && this.#heading.classList.toggle("wb-unfolded");
    this.#sample.onclick = () => link.ask("settle");
    this.#colors.onchange = () => link.latest("paint", { name: this.#colors.value });
    this.#axes.onchange = () =>
      link.latest("resize", {
        sizes: [...this.#axes.querySelectorAll("input")].map((input) => input.value),
      });
    // Python writes these buttons, in the heading and in the tabs.
    this.#el.addEventListener("click", (event) => {
      const { go, toggle, unfold, focus, read, settle, ask } =
        targetOf(event).closest("button")?.dataset ?? {};
      if (go) stage.go(go);
      if (toggle) stage.toggle(toggle);
      if (unfold) stage.toggle(unfold, "unfold");
      if (focus) link.ask("focus", { target: focus });
      if (read) link.ask("read");
      if (settle) link.ask("settle");
      if (ask) link.ask("tell_panel", { action: ask });
      if (ask) stage.focus();
    });
  }

  /** @param {Controls} controls */
  #showControls({ colors = [], color, axes = [], heading = "", ...controls }) {
    this.#el.classList.toggle("wb-saved", Boolean(controls.isSaved));
    this.#colors.replaceChildren(
      ...colors.map(([value, name]) => h("option", { value, selected: value === color }, name)),
    );
    this.#stage.arithmetic.setAttribute("aria-pressed", `${Boolean(controls.shapeArithmetic)}`);
    this.#heading.innerHTML = heading; // Python has escaped all text in it.
    const [first, ...rest] = this.#heading.querySelectorAll(":scope > .wb-warning:not(.wb-offer)");
    if (rest.length) first.setAttribute("data-more", `${rest.length} more`);
    this.#tools.hidden = !controls.hasInputs;
    this.#sample.hidden = controls.hasInputs || !controls.canSample;
    if (
      String([...this.#axes.children].map((label) => label.textContent)) !==
      String(axes.map(([name]) => name))
    ) {
      const field = () =>
        h("input", { class: "wb-field", inputmode: "numeric", placeholder: "any" });
      this.#axes.replaceChildren(...axes.map(([name]) => h("label", {}, name, field())));
    }
    this.#axes.querySelectorAll("input").forEach((input, index) => {
      const [, size, assumed] = axes[index];
      input.readOnly = controls.areSizesFixed;
      input.title = input.readOnly
        ? "The figures belong to this size."
        : `While this is empty, shapes keep the name and costs assume ${assumed}.`;
      if (input.readOnly || !input.matches(":focus")) input.value = `${size ?? ""}`;
      input.style.setProperty("--digits", `${input.value.length}`);
    });
  }
}

export default {
  /** @param {{model: WidgetModel, el: HTMLElement}} context */
  render({ model, el }) {
    const view = new View(model, el);
    return () => view.close();
  },
};
