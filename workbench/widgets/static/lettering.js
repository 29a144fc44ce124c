// Keeps the graph's text readable as it shrinks and moves: it stays at 11 px on screen, giving up
// its lesser lines for that, and the titles of frames stay in sight.

const LEAST_PIXELS = 11;
const SMALLEST_READABLE = 0.45; // Below this scale, a box has no room even for its title.
const NARROWEST = 0.8; // A line is condensed this far before it is cut or left out.
const SPAN_GAP = 7;
const CROWDED = 14; // With text larger than this, badges would run into each other.
const TOUCH = 1.5; // how far a badge reaches into its box
const LEADING = 1.1;
const STUCK_TITLE = 18; // pixels from one title that is held at the edge to the next

/** A text element, with how Python drew it. */
class Line {
  static #ruler = document.createElement("canvas").getContext("2d");

  /** @param {SVGTextElement} text @param {string} family @param {number} size */
  constructor(text, family, size) {
    this.text = text;
    this.y = text.getAttribute("y");
    this.spans = [...text.querySelectorAll("tspan")].map((element) => {
      const weight = element.getAttribute("font-weight") ?? "";
      return {
        element,
        words: element.textContent,
        size: Number(element.getAttribute("font-size") ?? size),
        font: `${weight} 100px ${family}`,
      };
    });
  }

  /** Letter it at `size` or more within `room`, and say whether all of it fits. @param {number} size @param {number} room */
  letter(size, room) {
    let [left, isWhole] = [room / NARROWEST, true];
    for (const span of this.spans) {
      const own = Math.max(span.size, size);
      Line.#ruler.font = span.font;
      const width = (/** @type {string} */ words) =>
        (Line.#ruler.measureText(words).width * own) / 100;
      let { words } = span;
      const isFirst = span === this.spans[0];
      for (let kept = words.length - 2; width(words) > left && words; kept--) {
        const head = Math.ceil(kept / 2);
        words =
          isFirst && kept > 1
            ? `${span.words.slice(0, head)}…${span.words.slice(span.words.length - kept + head)}`
            : "";
        words = words.replace(/…\s*…/, "…");
        isWhole = false;
      }
      left -= words ? width(words) + (isFirst ? 0 : SPAN_GAP) : 0;
      span.element.textContent = words;
      span.element.style.fontSize = `${own}px`;
    }
    if (room / NARROWEST - left > room) {
      this.text.setAttribute("textLength", `${room}`);
      this.text.setAttribute("lengthAdjust", "spacingAndGlyphs");
    }
    return isWhole;
  }

  /** How wide its first spans are, at `size` or more. @param {number} size */
  width(size, count = this.spans.length) {
    return this.spans.slice(0, count).reduce((sum, { element, font, size: own }) => {
      Line.#ruler.font = font;
      const width =
        (Line.#ruler.measureText(element.textContent).width * Math.max(own, size)) / 100;
      return sum + SPAN_GAP + width;
    }, -SPAN_GAP);
  }

  reset() {
    for (const { element, words } of this.spans)
      Object.assign(element, { textContent: words }).removeAttribute("style");
    this.text.setAttribute("y", this.y);
    for (const name of ["display", "textLength"]) this.text.removeAttribute(name);
  }
}

/** @param {Element} badge @param {number} size Of its text. */
function sizeOf(badge, size) {
  const [width, height] = ["width", "height"].map(
    (side) => (Number(badge.firstElementChild.getAttribute(side)) * size) / LEAST_PIXELS,
  );
  return { width, height };
}

/** Where a box's badge may go, the best first. @param {Rect} box @returns {Rect[]} */
function spotsAround(box, { width, height }) {
  const [right, middle] = [box.x + box.width, box.y + (box.height - height) / 2];
  return [
    { x: Math.max(right + 8 - width, box.x + box.width / 2 + 6), y: box.y + TOUCH - height },
    { x: right - TOUCH, y: middle },
    { x: box.x + TOUCH - width, y: middle },
  ].map((corner) => ({ ...corner, width, height }));
}

/** What lies beyond the canvas, or under its buttons, while the graph is fitted. @param {Viewport} view @returns {Rect[]} */
function outOfSight({ size: [width], room, scale }) {
  const [spare, far] = [Math.max(room[0] / scale - width, 0) / 2 + (EDGE - 6) / scale, 1e7];
  return [
    { x: -spare - far, y: -far, width: far, height: 2 * far },
    { x: width + spare, y: -far, width: far, height: 2 * far },
    { x: -far, y: -EDGE / scale - far, width: 2 * far, height: far },
  ];
}

/**
 * Move a badge to the first spot that is free, or else hide it.
 * @param {Element} badge @param {Rect} owner @param {Rect[]} spots @param {Rect[]} taken
 */
function place(badge, owner, spots, taken) {
  const meets = (/** @type {Rect} */ a, /** @type {Rect} */ b) =>
    Math.min(a.x + a.width, b.x + b.width) - Math.max(a.x, b.x) > TOUCH + 0.5 &&
    Math.min(a.y + a.height, b.y + b.height) - Math.max(a.y, b.y) > TOUCH + 0.5;
  const spot = spots.find((spot) => !taken.some((other) => meets(spot, other)));
  badge.setAttribute("display", spot ? "inline" : "none");
  if (!spot) return;
  taken.push(spot);
  const scale = spot.height / Number(badge.firstElementChild.getAttribute("height"));
  const [x, y] = [spot.x - owner.x, spot.y - owner.y];
  badge.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
}

class Lettering {
  /** @type {{rect: Rect, isGroup: boolean, lines: Line[], badge: Element | null, figure?: Line}[]} */
  #boxes = [];
  /** @type {{rect: Rect, title: SVGGElement, plate: Element, line: Line, badge: Element | null, parent: string | null, id: string}[]} */
  #headings = [];
  #size = 0;

  /** @param {SVGGElement} world @param {Graph} graph */
  load(world, graph) {
    const [family, size] = ["font-family", "font-size"].map((name) =>
      world.firstElementChild.getAttribute(name),
    );
    const linesOf = (part) =>
      [...part.querySelectorAll(":scope > text")].map(
        (text) => new Line(text, family, Number(size)),
      );
    const all = (selector) => /** @type {SVGGElement[]} */ ([...world.querySelectorAll(selector)]);
    this.#boxes = all(".wb-box").map((box) => {
      const [rect, lines, badge] = [
        graph.rect(box.dataset.id),
        linesOf(box),
        box.querySelector(".wb-badge"),
      ];
      // The badge's figure, as a line for inside the box.
      const text =
        badge &&
        box.appendChild(
          svgElement("text", {
            x: rect.width / 2,
            y: 0,
            "text-anchor": "middle",
            visibility: "hidden",
          }),
        );
      text?.appendChild(svgElement("tspan")).append(badge.textContent);
      const figure = text && new Line(text, family, Number(size));
      return { rect, isGroup: box.matches(".wb-closed"), lines, badge, figure };
    });
    this.#headings = all(".wb-heading").map((heading) => {
      const { id } = heading.dataset;
      const [line] = linesOf(heading);
      const title = svgElement("g", { class: "wb-frame-title" });
      // Left behind, the patch under a title would cover the titles that are held at the edge.
      const patch = heading.querySelectorAll(":scope > rect");
      const plate = svgElement("rect", { class: "wb-plate", x: 4, rx: 4 });
      title.append(...patch, plate, heading.querySelector(".wb-toggle"), line.text);
      heading.append(title);
      heading.parentNode.append(heading); // A title that is held at the edge lies over the boxes.
      const badge = heading.querySelector(".wb-badge");
      return { rect: graph.rect(id), title, plate, line, badge, id, parent: graph.parentOf(id) };
    });
    this.#size = 0;
  }

  /** @param {Viewport} view */
  follow(view) {
    const size = Math.ceil((4 * LEAST_PIXELS) / clamp(view.scale, SMALLEST_READABLE, 1)) / 4;
    if (size !== this.#size) this.#resize(size, view);
    /** How far down the screen the titles reach, inside each frame. @type {Map<string, number>} */
    const floors = new Map();
    const row = Math.max(STUCK_TITLE / Math.max(view.scale, SMALLEST_READABLE), 1.4 * size);
    const middle = (view.width / 2 - view.left) / view.scale;
    for (const { rect, title, plate, line, id, parent } of this.#headings) {
      const floor = floors.get(parent) ?? -view.top / view.scale;
      const needed = clamp(floor - rect.y, 0, Math.max(rect.height - 28, 0));
      // The corner reads as a path, so frames that lie side by side cannot both have it.
      const isCentral = rect.x <= middle && middle < rect.x + rect.width;
      const down = isCentral || needed <= row / 2 ? needed : 0;
      // Once it would come down among the boxes, it goes to the corner, below those around it.
      const toEdge = -view.left / view.scale - rect.x;
      const isHeld = down > row / 2 && down < rect.height - 28;
      const across = isHeld ? toEdge : clamp(toEdge, 0, Math.max(rect.width - 120, 0));
      title.setAttribute("transform", `translate(${across} ${down})`);
      title.classList.toggle("wb-held", isHeld);
      if (isHeld) {
        const shape = { y: 14 - row / 2, width: line.width(size, 1) + 27, height: row };
        for (const [name, value] of Object.entries(shape)) plate.setAttribute(name, `${value}`);
      }
      floors.set(id, down ? rect.y + down + row : floor);
    }
  }

  /** @param {number} size The least size of text, in the graph's own units. @param {Viewport} view */
  #resize(size, view) {
    this.#size = size;
    for (const { line, rect } of this.#headings) {
      line.reset();
      if (size > LEAST_PIXELS) line.letter(size, rect.width - 30);
    }
    /** What a badge must not cover. @type {Rect[]} */
    const taken = [...this.#boxes.map(({ rect }) => rect), ...outOfSight(view)];
    for (const { rect, line, badge } of this.#headings) {
      const title = { ...rect, width: 30 + line.width(size), height: 14 + size / 2 };
      taken.push(title);
      if (!badge) continue;
      const { width, height } = sizeOf(badge, size);
      const corner = { x: rect.x + rect.width - 8 - width, y: rect.y + 14 - height / 2 };
      place(badge, rect, [{ ...corner, width, height }], taken);
    }
    for (const { rect, isGroup, lines, badge, figure } of this.#boxes) {
      const all = figure && size > CROWDED ? [...lines, figure] : lines;
      for (const line of all) line.reset();
      const isInside = size > LEAST_PIXELS && this.#fill(rect, isGroup, all).includes(figure);
      figure?.text.setAttribute("visibility", isInside ? "visible" : "hidden");
      if (badge) place(badge, rect, isInside ? [] : spotsAround(rect, sizeOf(badge, size)), taken);
    }
  }

  /** The title stays, then the last lines, which have the shape. It gives those that stay. @param {Rect} rect @param {boolean} isGroup @param {Line[]} lines */
  #fill(rect, isGroup, [title, ...rest]) {
    const pitch = Math.max(LEADING * this.#size, 13);
    const height = rect.height - (isGroup ? 10 : 2);
    title.letter(this.#size, rect.width - (isGroup ? 42 : 8));
    const fitting = rest.filter((line) => line.letter(this.#size, rect.width - 14));
    const count = clamp(Math.floor(height / pitch) - 1, 0, fitting.length);
    const kept = [title, ...fitting.slice(fitting.length - count)];
    for (const line of rest) if (!kept.includes(line)) line.text.setAttribute("display", "none");
    const top = (height - pitch * kept.length) / 2 + 1;
    for (const [row, line] of kept.entries())
      line.text.setAttribute("y", `${top + pitch * (row + 0.8)}`);
    return kept;
  }
}
