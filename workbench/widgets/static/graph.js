// The drawn graph. Python sends it as SVG whose boxes and frames carry ids.

const STATES = ["current", "live", "breakpoint", "ahead"];

/** @param {Rect} rect */
const middle = ({ x, y, width, height }) => [x + width / 2, y + height / 2];

/**
 * @typedef {object} Scene
 * @property {string} svg
 * @property {[width: number, height: number]} size
 * @property {Record<string, string | null>} parents
 * @property {string} focus
 * @property {any} legend
 * @property {string[]} notes
 */

/**
 * @template {keyof SVGElementTagNameMap} Name
 * @param {Name} name @param {Record<string, unknown>} attributes
 */
function svgElement(name, attributes = {}) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, `${value}`);
  return element;
}

class Graph {
  canvas = svgElement("svg", { class: "wb-canvas" });
  selected = null;
  /** The group that is being opened or closed, which must stay where it is on screen. */
  anchor = null;
  #world = svgElement("g");
  #scene = null;
  #elements = new Map();
  #rects = new Map();
  #edges = [];
  /** The ids of the boxes in each of STATES. @type {Record<string, any>} */
  #progress = {};
  #hits = new Set();
  #lettering = new Lettering();

  constructor() {
    this.canvas.append(this.#world);
    this.view = new Viewport(this.canvas, this.#world);
    this.minimap = new Minimap(this.view);
    this.view.onmove = () => {
      this.#lettering.follow(this.view);
      this.minimap.draw();
    };
    this.canvas.addEventListener("pointerover", (event) =>
      this.#light("wb-hovered", this.idAt(event)),
    );
  }

  /** @param {Event} event */
  idAt(event) {
    return targetOf(event).closest("[data-id]")?.getAttribute("data-id") ?? null;
  }

  /** @param {string} id @returns {Rect | undefined} */
  rect(id) {
    return this.#rects.get(id);
  }

  parentOf(id) {
    const parent = this.#scene.parents[id];
    return this.#rects.has(parent) ? parent : null;
  }

  isGroup(id) {
    return this.#elements.get(id)?.matches(".wb-closed, .wb-frame") ?? false;
  }

  /** @param {Scene} scene */
  show(scene) {
    const [previous, before] = [this.#scene, this.#rects];
    this.#scene = scene;
    this.#world.innerHTML = scene.svg; // Python has escaped every name in it.
    const parts = /** @type {SVGGElement[]} */ ([
      ...this.#world.querySelectorAll(".wb-box, .wb-frame"),
    ]);
    this.#elements = new Map(parts.map((part) => [part.dataset.id, part]));
    this.#rects = new Map(parts.map((part) => [part.dataset.id, rectOf(part)]));
    this.#edges = [...this.#world.querySelectorAll(".wb-edge")];
    this.view.size = scene.size;
    this.#lettering.load(this.#world, this);
    this.minimap.load(parts.map((element) => ({ element, rect: this.rect(element.dataset.id) })));
    if (!previous || previous.focus !== scene.focus) this.view.start();
    else if (String(previous.size) !== String(scene.size) || before.size !== parts.length)
      this.#stay(before);
    this.anchor = null;
    this.#decorate();
    this.select(this.selected);
    this.view.onmove();
  }

  select(id) {
    this.#elements.get(this.selected)?.classList.remove("wb-selected");
    this.#elements.get(id)?.classList.add("wb-selected");
    this.selected = id;
    this.#light("wb-touching", id);
    this.minimap.draw();
  }

  /** @param {string[]} ids The parts that are hits of the search, or that hold one. */
  markHits(ids) {
    this.#hits = new Set(ids);
    this.#decorate();
  }

  mark(progress) {
    this.#progress = progress;
    this.#decorate();
    const current = this.rect(progress.current?.[0]);
    if (current && progress.follow) this.view.keepInSight(current);
  }

  /** The box that an arrow key leads to: along an edge if there is one, or else the nearest. */
  neighbour(dx, dy) {
    const boxes = [...this.#elements]
      .filter(([, e]) => e.matches(".wb-box:not(.wb-stub)"))
      .map(([id]) => id);
    const from = this.rect(this.selected);
    if (!from) return boxes[0];
    const [x, y] = this.#elements.get(this.selected).matches(".wb-frame")
      ? [middle(from)[0], from.y]
      : middle(from);
    const offset = (id) => [middle(this.rect(id))[0] - x, middle(this.rect(id))[1] - y];
    const ahead = boxes.filter((id) => offset(id)[0] * dx + offset(id)[1] * dy > 8);
    const [near, far] = dy > 0 ? ["from", "to"] : ["to", "from"];
    const linked = new Set(
      this.#edges.filter((e) => dy && e.dataset[near] === this.selected).map((e) => e.dataset[far]),
    );
    const distance = (id) =>
      Math.hypot(offset(id)[0], offset(id)[1] * (dx ? 4 : 1)) + (linked.has(id) ? 0 : 1e6);
    return ahead.sort((a, b) => distance(a) - distance(b))[0];
  }

  /** Keep one part where it was on screen, and let the others slide to their new places. */
  #stay(before) {
    const { view } = this;
    const centre = [
      (view.width / 2 - view.left) / view.scale,
      (view.height / 2 - view.top) / view.scale,
    ];
    const distance = (id) =>
      Math.hypot(...middle(before.get(id)).map((value, axis) => value - centre[axis]));
    const kept = [...this.#rects.keys()].filter((id) => before.has(id));
    const anchor = kept.includes(this.anchor)
      ? this.anchor
      : kept.sort((a, b) => distance(a) - distance(b))[0];
    if (!anchor || (!this.anchor && view.rest && !this.selected)) return view.start();
    const shift = (id) => [
      middle(before.get(id))[0] - middle(this.rect(id))[0],
      before.get(id).y - this.rect(id).y,
    ];
    const [dx, dy] = shift(anchor);
    view.pan(dx * view.scale, dy * view.scale);
    // A tall frame may be closed from far below its top, which would leave nothing in sight.
    if ((this.rect(anchor).y + this.rect(anchor).height) * view.scale + view.top < 0)
      view.centre(this.rect(anchor), false);
    if (anchor === this.anchor && this.#elements.get(anchor).matches(".wb-frame")) {
      this.#world.getBoundingClientRect(); // The glide starts from here.
      view.bringIn(this.rect(anchor));
    }
    if (this.#rects.size > 300 || matchMedia("(prefers-reduced-motion: reduce)").matches) return;
    const timing = { duration: 220, easing: "ease-out" };
    for (const part of this.#world.firstElementChild.children) {
      const id = part.getAttribute("data-id");
      if (!before.has(id) || !part.matches(".wb-box")) part.animate({ opacity: [0, 1] }, timing);
      else
        part.animate(
          { translate: [`${shift(id)[0] - dx}px ${shift(id)[1] - dy}px`, "0 0"] },
          timing,
        );
    }
  }

  #light(name, id) {
    for (const edge of this.#edges)
      edge.classList.toggle(name, edge.dataset.from === id || edge.dataset.to === id);
  }

  #decorate() {
    for (const state of STATES) {
      const ids = new Set(this.#progress[state]);
      for (const [id, element] of this.#elements)
        element.classList.toggle(`wb-${state}`, ids.has(id));
    }
    for (const [id, element] of this.#elements)
      element.classList.toggle("wb-hit", this.#hits.has(id));
    for (const dot of this.#world.querySelectorAll(".wb-dot")) dot.remove();
    for (const element of this.#world.querySelectorAll(".wb-breakpoint")) {
      element.append(svgElement("circle", { class: "wb-dot", r: 5.5, cx: 1, cy: 1 }));
    }
    this.minimap.draw();
  }
}

/** Read from attributes, because nothing has a size while the widget is not in the page. */
function rectOf(part) {
  const [x, y] = part
    .getAttribute("transform")
    .match(/-?[\d.]+/g)
    .map(Number);
  const shape = part.querySelector(".wb-shape");
  return {
    x,
    y,
    width: Number(shape.getAttribute("width")),
    height: Number(shape.getAttribute("height")),
  };
}
