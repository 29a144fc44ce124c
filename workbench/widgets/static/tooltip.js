/** A few lines of text beside a point of `area`, which must be positioned. The first is bold. */
class Tooltip {
  #area;
  #box = h("div", { class: "wb-tooltip", role: "tooltip", hidden: true });

  constructor(area) {
    this.#area = area;
    area.append(this.#box);
    area.addEventListener("pointerleave", () => this.hide());
  }

  /** `x` and `y` are in the window's coordinates, as those of an event are. */
  show(lines, x, y) {
    const box = this.#box;
    box.replaceChildren(...lines.map((line) => h("div", {}, line)));
    box.hidden = false;
    const area = this.#area.getBoundingClientRect();
    const beside = (point, size, room) =>
      point + size + 14 < room ? point + 14 : point - size - 14;
    box.style.left = `${Math.max(0, beside(x - area.left, box.offsetWidth, area.width))}px`;
    box.style.top = `${Math.max(0, beside(y - area.top, box.offsetHeight, area.height))}px`;
  }

  hide() {
    this.#box.hidden = true;
  }
}
