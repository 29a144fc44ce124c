// A comparison's chart, whose markers can be clicked.

const REACH = 14; // How many pixels a pointer may be from the marker that it means.

/** matplotlib's picture. The markers of its groups, one group after another, are in the order of the tips. */
class ErrorChart {
  element = h("div", { class: "wb-error-chart" });
  #picture = h("div");
  #markers = [];

  /** @param {(index: number) => void} onselect */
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
      if (marker) onselect(marker.index);
    };
  }

  /** @param {{svg: string, groups: string[], tips: string[][]}} chart */
  show({ svg, groups, tips }) {
    this.#picture.innerHTML = svg; // matplotlib has escaped all text in it.
    const shapes = groups.flatMap((group) => [
      ...this.#picture.querySelectorAll(`[id="wb-${group}"] use`),
    ]);
    this.#markers = shapes.map((shape, index) => ({ shape, index, tip: tips[index] }));
  }

  /** @param {number[]} indices */
  mark(indices) {
    for (const { shape, index } of this.#markers)
      shape.classList.toggle("wb-marked", indices.includes(index));
  }

  /** @param {MouseEvent} event */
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

export default {
  /** @param {{model: WidgetModel, el: HTMLElement}} context */
  render({ model, el }) {
    const link = new Link(model, el);
    const chart = new ErrorChart((index) => link.latest("select", { index }));
    el.append(chart.element);
    link.watch("_chart", (content) => chart.show(content));
    link.watch("_marked", (indices) => chart.mark(indices));
    return () => link.close();
  },
};
