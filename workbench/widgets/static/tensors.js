// The tensor inspector's view: a card for each tensor, and the worked sum below them.

/**
 * @typedef {(action: string, args: object) => void} CardRequest
 * @typedef {{version?: number, heading?: string, cards?: TensorState[], remark?: string, hint?: string}} TensorContent
 */

/** A slider and a typed index for each fixed axis, and the menus of the two that are shown. */
class PlanePickers {
  element = h("div", { class: "wb-pickers" });
  #ask;
  /** @type {TensorPlane} */
  #plane;
  /** @type {{axis: number, inputs: HTMLInputElement[], label: HTMLElement}[]} */
  #fields = [];

  /**
   * @param {TensorPlane} plane
   * @param {CardRequest} ask
   */
  constructor(plane, ask) {
    this.#ask = ask;
    this.#plane = plane;
    this.#build();
  }

  /** @param {TensorState} card */
  show({ plane, labels }) {
    const hasTurned = plane.rows !== this.#plane.rows || plane.columns !== this.#plane.columns;
    this.#plane = plane;
    if (hasTurned) this.#build();
    for (const { axis, label } of this.#fields) label.textContent = labels.index[axis];
    this.#showIndex();
  }

  /**
   * The pickers move at once, so that the next key press starts from here, whenever Python answers.
   * @param {number} axis
   * @param {number} position
   */
  move(axis, position) {
    const index = [...this.#plane.index];
    index[axis] = Math.max(0, Math.min(Math.round(position), this.#plane.shape[axis] - 1));
    this.#plane = { ...this.#plane, index };
    this.#showIndex();
    this.#turn({});
  }

  #showIndex() {
    for (const { axis, inputs } of this.#fields) {
      const position = this.#plane.index[axis];
      for (const input of inputs)
        if (input.valueAsNumber !== position) input.valueAsNumber = position;
    }
  }

  #build() {
    const { shape, rows, columns } = this.#plane;
    const long = [...shape.keys()].filter((axis) => shape[axis] > 1);
    const fixed = long.filter((axis) => axis !== rows && axis !== columns);
    this.#fields = [];
    const menus = fixed.length
      ? [h("span", {}, this.#axisMenu("rows", long), this.#axisMenu("columns", long))]
      : [];
    this.element.replaceChildren(...fixed.map((axis) => this.#picker(axis)), ...menus);
  }

  /** @param {number} axis */
  #picker(axis) {
    const inputs = ["range", "number"].map((type) => {
      const input = Object.assign(document.createElement("input"), {
        type,
        min: "0",
        max: String(this.#plane.shape[axis] - 1),
      });
      input.setAttribute("aria-label", `Index on axis ${axis}`);
      input.classList.toggle("wb-field", type === "number");
      input.oninput = () =>
        Number.isFinite(input.valueAsNumber) && this.move(axis, input.valueAsNumber);
      input.onblur = () => this.#showIndex();
      return input;
    });
    const label = h("output");
    this.#fields.push({ axis, inputs, label });
    return h("span", { class: "wb-picker" }, `axis ${axis}`, inputs, label);
  }

  /**
   * @param {"rows" | "columns"} side
   * @param {number[]} axes
   */
  #axisMenu(side, axes) {
    const other = side === "rows" ? "columns" : "rows";
    const options = axes.map((axis) =>
      h("option", { value: axis, selected: axis === this.#plane[side] }, String(axis)),
    );
    /** @param {Event} event */
    const onchange = ({ target }) => {
      const axis = Number(/** @type {HTMLSelectElement} */ (target).value);
      this.#turn({
        [side]: axis,
        ...(axis === this.#plane[other] && { [other]: this.#plane[side] }),
      });
    };
    return h(
      "label",
      {},
      side,
      h("select", { class: "wb-field", "aria-label": `Axis of the ${side}`, onchange }, options),
    );
  }

  /** @param {Partial<TensorPlane>} change */
  #turn(change) {
    const { rows, columns, index } = { ...this.#plane, ...change };
    this.#ask("turn", { rows, columns, index });
  }
}

/** One tensor. It stays in the page while its plane changes, so that a picker keeps the focus. */
class TensorCard {
  element;
  #ask;
  #pickers;
  #pictures = h("div", { class: "wb-pictures" });

  /**
   * @param {TensorState} card
   * @param {CardRequest} ask
   */
  constructor(card, ask) {
    this.#ask = ask;
    this.#pickers = card.plane && new PlanePickers(card.plane, ask);
    const title = h(
      "header",
      {},
      h("span", { class: "wb-role" }, card.role),
      h("code", { class: "wb-name", title: card.name }, h("bdi", {}, card.name)),
      h("code", { class: "wb-type" }, card.type),
    );
    const parts = [
      title,
      card.figures && this.#statistics(card),
      card.text,
      this.#pictures,
      this.#pickers?.element,
    ];
    this.element = h("section", { class: "wb-tensor", "data-role": card.role }, parts);
  }

  /**
   * @param {TensorState} card
   * @param {boolean} isTurning Whether its pickers are ahead of this state.
   */
  show(card, isTurning) {
    if (!card.plane) return;
    const { curve, gallery, image, numbers, plane } = card;
    /** @type {CellHandler} */
    const pick = (row, column) => this.#ask("pick", { row, column });
    const picture = (numbers ? numberTable : curve ? rowCurve : enlargedPlane)(card, pick);
    const key = !numbers && colourKey(card);
    if (key && image !== undefined) {
      const onclick = () => this.#ask("colour", { in_colour: !image });
      key.append(
        h("button", { class: "wb-link", onclick }, image ? "As a heat map" : "As an image"),
      );
    }
    const isWide = numbers ? numbers[0].length > 3 : picture.matches(".wb-labelled");
    const scrolled = this.#pictures.querySelector(".wb-numbers")?.scrollLeft ?? 0;
    this.#pictures.replaceChildren(
      h("div", { class: isWide ? "wb-cut wb-wide" : "wb-cut" }, picture, key),
    );
    picture.scrollLeft = scrolled;
    if (gallery) {
      /** @param {number} position */
      const choose = (position) => {
        if (image) this.#ask("colour", { in_colour: false });
        this.#pickers.move(gallery.axis, position);
      };
      this.#pictures.append(
        planeGallery(gallery, plane.index[gallery.axis], isWide ? 8 : 1.2, choose),
      );
    }
    if (!isTurning) this.#pickers.show(card);
  }

  /** @param {TensorState} card */
  #statistics({ figures = {}, links, bars }) {
    const entries = Object.entries(figures).map(([figure, text]) => {
      const parts = [h("span", {}, figure), h("data", {}, text)];
      if (!links.includes(figure)) return h("div", { "data-figure": figure }, parts);
      const isAlarm = figure === "NaN" || figure === "Inf";
      const onclick = () => this.#ask("find", { figure });
      return h(
        "button",
        {
          class: isAlarm && "wb-alarm",
          "data-figure": figure,
          title: "Go to the next such element",
          onclick,
        },
        parts,
      );
    });
    const chart = h("div");
    chart.innerHTML = bars; // Python made it of numbers alone.
    return h("div", { class: "wb-statistics" }, h("div", { class: "wb-figures" }, entries), chart);
  }
}

/**
 * Lines that break between terms.
 * @param {string} text
 */
function workedLines(text) {
  return text.split("\n").map((line) =>
    h(
      "div",
      {},
      line.split(/(?<= [+=·] )/).map((term) => h("span", {}, term)),
    ),
  );
}

export default {
  /** @param {{model: any, el: HTMLElement}} widget */
  render({ model, el }) {
    const link = new Link(model, el);
    const heading = h("div", { class: "wb-tensors-heading" });
    const list = h("div", { class: "wb-tensor-list" });
    const remark = h("div", { class: "wb-sum", role: "status", tabindex: 0 });
    const frame = h("div", { class: "wb-tensors-frame", tabindex: -1 }, heading, list, remark);
    el.classList.add("wb-tensors");
    el.dataset.lmSuppressShortcuts = "true";
    el.append(frame);

    /** @type {TensorCard[]} */
    let views = [];
    let version = -1;
    let turning = -1; // the card whose turn Python has yet to answer

    /** @type {(card: number) => CardRequest} */
    const asker = (card) => (action, args) => {
      if (action !== "turn") return link.ask(action, { version, card, ...args });
      turning = card;
      return link.latest(action, { version, card, ...args }, () => {
        turning = -1;
        show(model.get("_content"));
      });
    };
    /** @param {TensorContent} content */
    const show = (content) => {
      const cards = content.cards ?? [];
      const hadFocus = el.contains(document.activeElement);
      if (content.version !== version) {
        [version, turning] = [content.version ?? -1, -1];
        views = cards.map((card, position) => new TensorCard(card, asker(position)));
        list.replaceChildren(...views.map((view) => view.element));
        heading.innerHTML = content.heading ?? ""; // Python has escaped every name in it.
        heading.hidden = !content.heading;
      }
      for (const [position, view] of views.entries())
        view.show(cards[position], position === turning);
      remark.replaceChildren(...workedLines(content.remark || content.hint || ""));
      remark.hidden = !remark.textContent;
      remark.classList.toggle("wb-hint", !content.remark);
      remark.scrollTop = remark.scrollHeight; // The result is at the end.
      // With its element replaced, the focus would fall to the notebook, where keys edit cells.
      if (hadFocus && !el.contains(document.activeElement)) frame.focus({ preventScroll: true });
    };
    link.watch("height", (/** @type {number} */ height) => (frame.style.height = `${height}px`));
    link.watch("_content", show);
    return () => link.close();
  },
};
