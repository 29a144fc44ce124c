// Pan and zoom. A point (x, y) of the graph is at (x * scale + left, y * scale + top) on screen.

const EDGE = 14; // Pixels kept clear around whatever is fitted or brought into sight.
const TOOLS_WIDTH = 22; // A fitted graph also keeps clear of the buttons on the right.
const COMFORTABLE = 1;

/** @typedef {{x: number, y: number, width: number, height: number}} Rect */

class Viewport {
  left = 0;
  top = 0;
  scale = 1;
  size = [0, 0];
  /** Until the user moves the view, it is chosen again whenever the canvas changes size. */
  rest = () => this.start();
  /** Called after each move. */
  onmove = () => {};
  /** Called when the whole graph cannot be read in its room. @type {(width: number, height: number) => void} */
  oncrowded = () => {};
  #canvas;
  #world;
  #pointers = new Map();
  #dragged = false;
  #engaged = false;
  #resizing;

  /** @param {SVGSVGElement} canvas @param {SVGGElement} world */
  constructor(canvas, world) {
    this.#canvas = canvas;
    this.#world = world;
    canvas.addEventListener("pointerdown", (event) => this.#press(event));
    canvas.addEventListener("pointermove", (event) => this.#drag(event));
    for (const type of /** @type {const} */ (["pointerup", "pointercancel"]))
      canvas.addEventListener(type, (event) => this.#pointers.delete(event.pointerId));
    canvas.addEventListener("pointerleave", () => (this.#engaged = false));
    canvas.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    canvas.addEventListener("click", (event) => this.#dragged && event.stopImmediatePropagation());
    let [width, height] = [0, 0];
    this.#resizing = new ResizeObserver(() => {
      if (!this.width) return;
      if (this.rest) this.rest();
      else this.moveTo(this.left + (this.width - width) / 2, this.top + (this.height - height) / 2);
      [width, height] = [this.width, this.height];
    });
    this.#resizing.observe(canvas);
  }

  get width() {
    return this.#canvas.clientWidth;
  }

  get height() {
    return this.#canvas.clientHeight;
  }

  /** The pixels that a fitted graph may fill. @returns {[width: number, height: number]} */
  get room() {
    return [this.width - 2 * EDGE - TOOLS_WIDTH, this.height - 2 * EDGE];
  }

  close() {
    this.#resizing.disconnect();
  }

  moveTo(left, top, scale = this.scale, smooth = false) {
    Object.assign(this, { left, top, scale });
    this.#world.classList.toggle("wb-gliding", smooth);
    this.#world.style.transform = `translate(${left}px, ${top}px) scale(${scale})`;
    this.onmove();
  }

  pan(dx, dy, smooth = false) {
    this.rest = null;
    this.moveTo(this.left + dx, this.top + dy, this.scale, smooth);
  }

  zoom(factor, x = this.width / 2, y = this.height / 2, smooth = false) {
    this.rest = null;
    const scale = clamp(this.scale * factor, Math.min(this.#fitting(), 0.2), 3);
    const ratio = scale / this.scale;
    this.moveTo(x - (x - this.left) * ratio, y - (y - this.top) * ratio, scale, smooth);
  }

  /** The whole graph, however small that makes it. */
  fit() {
    this.#show(this.#fitting(), true);
    this.rest = () => this.#show(this.#fitting(), false);
  }

  /** The whole graph if it can be read so, or else its top. */
  start(smooth = false) {
    const scale = this.#fitting();
    const isCrowded = scale < SMALLEST_READABLE;
    this.#show(isCrowded ? clamp(this.room[0] / this.size[0], 0.7, 1) : scale, smooth);
    this.rest = () => this.start();
    if (isCrowded && this.width) this.oncrowded(...this.room);
  }

  /** Put a rectangle of the graph in the middle, or its top at the top if it is too tall. */
  centre({ x, y, width, height }, smooth = true) {
    const scale = Math.max(this.scale, clamp((this.width - 2 * EDGE) / width, 0.8, COMFORTABLE));
    const top = Math.max((this.height - height * scale) / 2, 2 * EDGE) - y * scale;
    this.moveTo(this.width / 2 - (x + width / 2) * scale, top, scale, smooth && this.width > 0);
    this.rest = () => this.centre({ x, y, width, height }, false);
  }

  /** Move and shrink no more than is needed to show a rectangle, or else its top. @param {Rect} rect */
  bringIn({ x, y, width, height }) {
    const fitting = Math.min((this.width - 2 * EDGE) / width, (this.height - 2 * EDGE) / height);
    const scale = Math.min(this.scale, Math.max(fitting, 0.8));
    const shifted = (offset, start, length, room) => {
      const [least, most] = [EDGE, room - EDGE - length * scale];
      return clamp(offset + start * this.scale, least, Math.max(least, most)) - start * scale;
    };
    const left =
      width * scale > this.width
        ? this.width / 2 - (x + width / 2) * scale
        : shifted(this.left, x, width, this.width);
    this.rest = null;
    this.moveTo(left, shifted(this.top, y, height, this.height), scale, true);
  }

  /** @param {Rect} rect */
  keepInSight(rect) {
    if (!this.width) {
      this.rest = () => {
        this.start();
        this.keepInSight(rect);
      };
      return;
    }
    const [left, top] = [rect.x * this.scale + this.left, rect.y * this.scale + this.top];
    const [right, bottom] = [left + rect.width * this.scale, top + rect.height * this.scale];
    const isInside =
      left >= 0 && right <= this.width && top >= EDGE - 1 && bottom <= this.height - EDGE + 1;
    if (!isInside) this.centre(rect);
  }

  #fitting() {
    const [width, height] = this.size;
    return clamp(Math.min(this.room[0] / width, this.room[1] / height), 0.005, 1.1);
  }

  #show(scale, smooth) {
    const [width, height] = this.size;
    const top = Math.max((this.height - height * scale) / 2, EDGE);
    this.moveTo((this.width - TOOLS_WIDTH - width * scale) / 2, top, scale, smooth);
  }

  #press(event) {
    if (event.button > 1) return;
    if (event.isPrimary) this.#pointers.clear();
    this.#pointers.set(event.pointerId, [event.clientX, event.clientY]);
    [this.#dragged, this.#engaged] = [false, true];
  }

  #drag(event) {
    const last = this.#pointers.get(event.pointerId);
    if (!last || !event.buttons) return;
    const [dx, dy] = [event.clientX - last[0], event.clientY - last[1]];
    if (!this.#dragged && Math.hypot(dx, dy) < 4) return;
    this.#dragged = true;
    this.#canvas.setPointerCapture(event.pointerId); // Not sooner, or clicks would lose their target.
    this.#pointers.set(event.pointerId, [event.clientX, event.clientY]);
    const other = [...this.#pointers].find(([id]) => id !== event.pointerId)?.[1];
    if (!other) return this.pan(dx, dy);
    const reach = (x, y) => Math.hypot(x - other[0], y - other[1]) || 1;
    this.zoom(reach(event.clientX, event.clientY) / reach(...last), ...this.#local(...other));
  }

  /** The wheel is the notebook's, but for after a click here and up to the end of the graph. */
  #wheel(event) {
    const unit = event.deltaMode ? 20 : 1;
    if (event.ctrlKey || event.metaKey) {
      event.preventDefault();
      const factor = Math.exp(-clamp(event.deltaY * unit, -25, 25) / 120);
      return this.zoom(factor, ...this.#local(event.clientX, event.clientY));
    }
    if (!this.#engaged && !document.fullscreenElement) return;
    const room = (delta, start, extent, limit) =>
      clamp(
        -delta * unit,
        Math.min(limit - 2 * EDGE - start - extent, 0),
        Math.max(EDGE - start, 0),
      );
    const dx = room(event.deltaX, this.left, this.size[0] * this.scale, this.width);
    const dy = room(event.deltaY, this.top, this.size[1] * this.scale, this.height);
    if (Math.hypot(dx, dy) < 0.5) return;
    event.preventDefault();
    this.pan(dx, dy);
  }

  #local(clientX, clientY) {
    const { x, y } = this.#canvas.getBoundingClientRect();
    return [clientX - x, clientY - y];
  }
}
