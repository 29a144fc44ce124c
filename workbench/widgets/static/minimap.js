// The whole graph in a corner, for as long as it does not fit. A click or a drag moves there.

const MINIMAP = { width: 110, height: 150, thinnest: 36 };

class Minimap {
  element = h("canvas", {
    class: "wb-minimap",
    hidden: true,
    role: "img",
    "aria-label": "Minimap",
  });
  #view;
  /** @type {{rect: Rect, element: Element}[]} */
  #parts = [];

  /** @param {Viewport} view */
  constructor(view) {
    this.#view = view;
    const follow = (/** @type {PointerEvent} */ event) => {
      if (!this.element.hasPointerCapture(event.pointerId)) return;
      const [x, y] = [
        event.offsetX / this.element.clientWidth,
        event.offsetY / this.element.clientHeight,
      ];
      const [width, height] = view.size.map((length) => length * view.scale);
      view.pan(
        view.width / 2 - clamp(x, 0, 1) * width - view.left,
        view.height / 2 - clamp(y, 0, 1) * height - view.top,
      );
    };
    this.element.onpointermove = follow;
    this.element.onpointerdown = (event) => {
      this.element.setPointerCapture(event.pointerId);
      follow(event);
    };
  }

  /** @param {{rect: Rect, element: Element}[]} parts */
  load(parts) {
    this.#parts = parts;
  }

  draw() {
    const { size, scale, left, top, width, height } = this.#view;
    const canvas = this.element;
    canvas.hidden = !width || (size[0] * scale <= width && size[1] * scale <= height);
    if (canvas.hidden) return;
    // A long, thin graph is widened, so that its boxes can be told apart.
    const shrink = Math.min(
      MINIMAP.width / size[0],
      Math.min(MINIMAP.height, 0.45 * height) / size[1],
    );
    const sides = size.map((length) => Math.max(length * shrink, MINIMAP.thinnest));
    [canvas.width, canvas.height] = sides.map((side) => 2 * side);
    Object.assign(canvas.style, { width: `${sides[0]}px`, height: `${sides[1]}px` });
    const [zoomX, zoomY] = [canvas.width / size[0], canvas.height / size[1]];
    const pen = canvas.getContext("2d");
    const accent = getComputedStyle(canvas).color;
    for (const { rect, element } of this.#parts) {
      const isFrame = element.matches(".wb-frame");
      const mark = element.matches(".wb-selected")
        ? accent
        : element.matches(".wb-box:is(.wb-hit, .wb-current)") && "#f5a300";
      pen.globalAlpha = isFrame ? 0.12 : mark ? 1 : 0.7;
      pen.fillStyle = mark || element.querySelector(".wb-shape").getAttribute("stroke");
      const least = mark ? 4 : 1;
      pen.fillRect(
        rect.x * zoomX,
        rect.y * zoomY,
        Math.max(rect.width * zoomX, least),
        Math.max(rect.height * zoomY, least),
      );
    }
    Object.assign(pen, { globalAlpha: 1, strokeStyle: accent, lineWidth: 3 });
    const [x, y] = [(-left / scale) * zoomX, (-top / scale) * zoomY];
    const [right, bottom] = [x + (width / scale) * zoomX, y + (height / scale) * zoomY];
    const [x0, y0] = [Math.max(x, 1), Math.max(y, 1)];
    pen.strokeRect(
      x0,
      y0,
      Math.min(right, canvas.width - 1) - x0,
      Math.min(bottom, canvas.height - 1) - y0,
    );
  }
}
