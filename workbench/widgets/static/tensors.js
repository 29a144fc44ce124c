// The tensor inspector's view: a card for each tensor, and the worked sum below them.

const ZERO_LEVEL = 126;
const SPECIAL = { 253: ["−inf", [0, 166, 140]], 254: ["inf", [240, 200, 0]], 255: ["NaN", [230, 0, 190]] };
const NEGATIVE = [47, 127, 214];
const POSITIVE = [232, 104, 32];
const MAP_HEIGHT = 128;

/** Red, green, blue and opacity. Zero is clear, so it is the page's colour in either theme. */
function colorOf(level) {
  if (level in SPECIAL) return [...SPECIAL[level][1], 1];
  const signed = level / ZERO_LEVEL - 1;
  return [...(signed < 0 ? NEGATIVE : POSITIVE), Math.abs(signed) ** 0.7];
}

function cssColor(level, strength = 1) {
  const [red, green, blue, opacity] = colorOf(level);
  return `rgb(${red} ${green} ${blue} / ${opacity * strength})`;
}

const shortNumber = (number) => {
  const size = Math.abs(number);
  return size && (size >= 1e5 || size < 1e-3) ? number.toExponential(1) : String(Number(number.toPrecision(3)));
};

/** One tensor. It stays in the page while its plane changes, so that a picker keeps the focus. */
class TensorCard {
  element;
  #ask;
  #plane;
  #pickers = h("div", { class: "wb-pickers" });
  #picture = h("div", { class: "wb-cut" });

  constructor(card, ask) {
    this.#ask = ask;
    const title = h(
      "header",
      {},
      h("span", { class: "wb-role" }, card.role),
      h("code", { class: "wb-name", title: card.name }, h("bdi", {}, card.name)),
      h("code", { class: "wb-type" }, card.type),
    );
    const body = h("div", { class: "wb-tensor-body" }, card.figures && this.#statistics(card), card.text, this.#picture);
    this.element = h("section", { class: "wb-tensor", "data-role": card.role }, title, body, this.#pickers);
  }

  show(card) {
    if (!card.plane) return;
    const levels = card.map && Uint8Array.from(atob(card.map.levels), (letter) => letter.charCodeAt(0));
    this.#picture.classList.toggle("wb-wide", card.numbers?.[0].length > 5);
    this.#picture.replaceChildren(...(card.numbers ? [this.#numbers(card, levels)] : this.#heatMap(card, levels)));
    this.#showPickers(card.plane);
  }

  #statistics({ figures, bars }) {
    const entries = Object.entries(figures).map(([name, text]) => {
      const isAlarm = (name === "NaN" || name === "Inf") && text !== "0";
      return h("div", { class: isAlarm && "wb-alarm", "data-figure": name }, h("span", {}, name), h("data", {}, text));
    });
    const chart = h("div", { title: "Histogram, on a square-root scale" });
    chart.innerHTML = bars; // Python made it of numbers alone.
    return h("div", { class: "wb-statistics" }, h("div", { class: "wb-figures" }, entries), chart);
  }

  #numbers({ numbers, marked }, levels) {
    const marks = new Set(marked.map(String));
    const cell = (text, row, column) => {
      const style = levels && `background: ${cssColor(levels[row * numbers[0].length + column], 0.45)}`;
      const onclick = () => this.#ask("pick", { row, column });
      return h("button", { class: marks.has(`${row},${column}`) && "wb-marked", style, onclick }, text);
    };
    const style = `grid-template-columns: repeat(${numbers[0].length}, auto)`;
    return h("div", { class: "wb-numbers", style }, numbers.flatMap((texts, row) => texts.map((text, column) => cell(text, row, column))));
  }

  #heatMap({ map, marked }, levels) {
    const [height, width] = map.size;
    const canvas = h("canvas", { width, height, role: "img", "aria-label": "Heat map" });
    const image = new ImageData(width, height);
    levels.forEach((level, at) => {
      const [red, green, blue, opacity] = colorOf(level);
      image.data.set([red, green, blue, 255 * opacity], 4 * at);
    });
    canvas.getContext("2d").putImageData(image, 0, 0);
    const marks = marked.map(([row, column]) => `M${column} ${row}h1v1h-1z`).join("");
    const frame = h("div", { class: "wb-map" }, canvas);
    frame.insertAdjacentHTML("beforeend", `<svg viewBox="0 0 ${width} ${height}" preserveAspectRatio="none"><path d="${marks}"/></svg>`);
    const pixels = Math.min(MAP_HEIGHT, 16 * height);
    frame.style.cssText = `height: ${pixels}px; max-width: ${Math.max(pixels * (width / height), Math.min(12 * width, MAP_HEIGHT))}px`;

    const cellAt = (event) => {
      const box = canvas.getBoundingClientRect();
      const within = (offset, length, count) => Math.max(0, Math.min(count - 1, Math.floor((offset / length) * count)));
      return { row: within(event.clientY - box.top, box.height, height), column: within(event.clientX - box.left, box.width, width) };
    };
    frame.onclick = (event) => this.#ask("pick", cellAt(event));
    frame.onmousemove = (event) => {
      const { row, column } = cellAt(event);
      const level = levels[row * width + column];
      const value = SPECIAL[level]?.[0] ?? `about ${shortNumber((level / ZERO_LEVEL - 1) * map.reach)}`;
      frame.title = `Row ${row * map.block[0]}, column ${column * map.block[1]}: ${value}`;
    };
    return [frame, this.#key(map, levels)];
  }

  #key({ reach, isSigned, block }, levels) {
    const stops = [0, 63, 126, 189, 252].slice(isSigned ? 0 : 2).map((level) => cssColor(level));
    const ramp = h("i", { class: "wb-scale", style: `background: linear-gradient(90deg, ${stops})` });
    const specials = Object.entries(SPECIAL)
      .filter(([level]) => levels.includes(Number(level)))
      .map(([level, [name]]) => h("span", {}, h("i", { style: `background: ${cssColor(level)}` }), name));
    const shrunk = block[0] * block[1] > 1 && h("span", { title: "Each cell shows its element of greatest magnitude" }, `cells of ${block.join("×")}`);
    const scale = reach > 0 && h("span", {}, shortNumber(isSigned ? -reach : 0), ramp, shortNumber(reach));
    return h("div", { class: "wb-key" }, scale, specials, shrunk);
  }

  #showPickers(plane) {
    const hasTurned = plane.rows !== this.#plane?.rows || plane.columns !== this.#plane?.columns;
    this.#plane = plane;
    const long = [...plane.shape.keys()].filter((axis) => plane.shape[axis] > 1);
    if (hasTurned && long.length > 2) {
      const fixed = long.filter((axis) => axis !== plane.rows && axis !== plane.columns);
      this.#pickers.replaceChildren(...fixed.map((axis) => this.#slider(axis)), this.#axisMenu("rows", long), this.#axisMenu("columns", long));
    }
    for (const input of this.#pickers.querySelectorAll("input:not(:active)")) {
      input.value = input.nextSibling.value = plane.index[input.dataset.axis];
    }
  }

  #slider(axis) {
    const shown = h("output");
    const input = h("input", { type: "range", max: this.#plane.shape[axis] - 1, "data-axis": axis, "aria-label": `Index on axis ${axis}` });
    input.oninput = () => {
      shown.value = input.value;
      this.#turn({ index: this.#plane.index.with(axis, input.valueAsNumber) });
    };
    return h("label", {}, `axis ${axis}`, input, shown);
  }

  #axisMenu(side, axes) {
    const other = side === "rows" ? "columns" : "rows";
    const options = axes.map((axis) => h("option", { value: axis, selected: axis === this.#plane[side] }, axis));
    const menu = h("select", { class: "wb-field", "aria-label": `Axis of the ${side}` }, options);
    menu.onchange = () => {
      const axis = Number(menu.value);
      this.#turn({ [side]: axis, ...(axis === this.#plane[other] && { [other]: this.#plane[side] }) });
    };
    return h("label", {}, side, menu);
  }

  #turn(change) {
    const { rows, columns, index } = { ...this.#plane, ...change };
    this.#ask("turn", { rows, columns, index });
  }
}

export default {
  render({ model, el }) {
    const link = new Link(model, el);
    const heading = h("div", { class: "wb-tensors-heading" });
    const list = h("div", { class: "wb-tensor-list" });
    const remark = h("div", { class: "wb-sum", role: "status" });
    const frame = h("div", { class: "wb-tensors-frame", tabindex: -1 }, heading, list, remark);
    el.classList.add("wb-tensors");
    el.dataset.lmSuppressShortcuts = "true";
    el.append(frame);

    let version, views;
    link.watch("height", (height) => (frame.style.height = `${height}px`));
    link.watch("_content", (content) => {
      const cards = content.cards ?? [];
      const hadFocus = el.contains(document.activeElement);
      if (!views || content.version !== version) {
        version = content.version;
        const asker = (card) => (action, args) => link.latest(action, { version, card, ...args });
        views = cards.map((card, position) => new TensorCard(card, asker(position)));
        list.replaceChildren(...views.map((view) => view.element));
        heading.innerHTML = content.heading ?? ""; // Python has escaped every name in it.
        heading.hidden = !content.heading;
      }
      views.forEach((view, position) => view.show(cards[position]));
      const terms = (content.remark || content.hint || "").split(/(?<= [+=·] )/);
      remark.replaceChildren(...terms.map((term) => h("span", {}, term)));
      remark.hidden = !remark.textContent;
      remark.classList.toggle("wb-hint", !content.remark);
      // With its element replaced, the focus would fall to the notebook, where keys edit cells.
      if (hadFocus && !el.contains(document.activeElement)) frame.focus({ preventScroll: true });
    });
    return () => link.close();
  },
};
