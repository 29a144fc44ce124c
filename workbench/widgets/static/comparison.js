// A comparison's chart, whose markers can be clicked, over its ranked list.

const TABS = { node: "Nodes", layer: "Layers", structure: "Structure" };
const HEADINGS = ["Local", "Inherited", "SNR"];
const REACH = 14; // How many pixels a pointer may be from the marker that it means.

/** matplotlib's picture. The markers of each group are in the order of its tips. */
class ErrorChart {
  element = h("div", { class: "wb-error-chart" });
  #picture = h("div");
  #markers = [];

  constructor(onselect) {
    this.element.append(this.#picture);
    const tooltip = new Tooltip(this.element);
    this.element.onpointermove = (event) => {
      const marker = this.#nearest(event);
      this.element.style.cursor = marker ? "pointer" : "";
      if (marker) tooltip.show(marker.tip, event.clientX, event.clientY);
      else tooltip.hide();
    };
    this.element.onclick = (event) => {
      const marker = this.#nearest(event);
      if (marker) onselect({ group: marker.group, index: marker.index });
    };
  }

  show({ svg, tips }) {
    this.#picture.innerHTML = svg; // matplotlib has escaped all text in it.
    this.#markers = Object.entries(tips).flatMap(([group, lines]) =>
      [...this.#picture.querySelectorAll(`[id="wb-${group}"] use`)].map((shape, index) => ({ shape, group, index, tip: lines[index] })),
    );
  }

  mark(points) {
    const marked = new Set(points.map(String));
    for (const { shape, group, index } of this.#markers) shape.classList.toggle("wb-marked", marked.has(`${group},${index}`));
  }

  #nearest({ clientX, clientY }) {
    let [best, least] = [null, REACH];
    for (const marker of this.#markers) {
      const { x, y, width, height } = marker.shape.getBoundingClientRect();
      const distance = Math.hypot(x + width / 2 - clientX, y + height / 2 - clientY);
      if (distance < least) [best, least] = [marker, distance];
    }
    return best;
  }
}

function rankedRow({ name, status, share, figures }, onclick) {
  return h(
    "button",
    { class: "wb-ranked-row", title: name, "data-status": status, onclick },
    h("span", { class: "wb-ranked-name" }, h("bdi", {}, name)),
    h("span", {}, h("i", { style: `width: ${100 * share}%` })),
    figures.map((text) => h("span", {}, text)),
  );
}

function render({ model, el }) {
  const link = new Link(model, el);
  const chart = new ErrorChart((point) => link.latest("select_point", point));
  const tabs = Object.entries(TABS).map(([by, label]) =>
    h("button", { class: "wb-button", "data-by": by, onclick: () => link.latest("group", { by }) }, label),
  );
  const headings = h("div", { class: "wb-ranked-headings" }, HEADINGS.map((text) => h("span", {}, text)));
  const list = h("div", { class: "wb-ranked-list" });
  const frame = h("div", { class: "wb-ranked" }, chart.element, h("div", { class: "wb-toolbar" }, tabs, headings), list);
  el.append(frame);

  let rows = [];
  const mark = ({ row, points = [] }) => {
    chart.mark(points);
    rows.forEach((element, index) => element.setAttribute("aria-pressed", index === row));
    const top = rows[row]?.offsetTop - list.scrollTop;
    if (top < 0 || top > list.clientHeight - rows[row]?.offsetHeight) list.scrollTop += top - list.clientHeight / 2;
  };
  link.watch("_height", (height) => (frame.style.height = `${height}px`));
  link.watch("_chart", (content) => chart.show(content));
  link.watch("_view", ({ by, rows: lines, remark }) => {
    for (const tab of tabs) tab.setAttribute("aria-pressed", tab.dataset.by === by);
    rows = lines.map((line, index) => rankedRow(line, () => link.latest("select_row", { by, index })));
    headings.hidden = !rows.length;
    list.innerHTML = remark; // Python has escaped every name in it.
    list.append(...rows);
    list.scrollTop = 0;
    mark(model.get("_marked"));
  });
  link.watch("_marked", mark);
  return () => link.close();
}

export default { render };
