const LANE = 16; // pixels
const THINNEST = 1.5; // Of the boxes that are narrower, one is drawn for each such width.
const INDENT = 5;
const RULER = document.createElement("canvas").getContext("2d");

/** As much as fits of a label, with the number at its end, or nothing. @param {string} label @param {number} room */
function fitted(label, room) {
  if (room < 10) return "";
  if (RULER.measureText(label).width <= room) return label;
  const [, word, number] = label.match(/^(.*?)[._]?(\d*)$/s);
  for (let kept = word.length - 1; kept >= (number ? 1 : 4); kept--) {
    const text = `${word.slice(0, kept)}…${number}`;
    if (RULER.measureText(text).width <= room) return text;
  }
  return "";
}

/** Boxes for the part of a run between two times, which are in microseconds. */
class Track {
  element = h("div", { class: "wb-timeline-track" });
  #lanes = [];
  #items = [];
  #marked = new Set();
  #length = 1;
  #from = 0;
  #span = 1;

  load({ lanes, items }) {
    this.#lanes = lanes;
    this.#items = items;
    const ends = lanes.map((lane) =>
      lane.reduce((end, [, start, length]) => Math.max(end, start + length), 0),
    );
    this.#length = Math.max(1, ...ends);
    this.element.style.height = `${LANE * (lanes.length + 1)}px`;
    this.show(0, this.#length);
  }

  /** Mark these items, and move to the first if none of them is in sight. */
  mark(items) {
    this.#marked = new Set(items);
    const boxes = this.#lanes.flat().filter(([item]) => this.#marked.has(item));
    const isHidden =
      boxes.length && !boxes.some(([, start, length]) => this.#inSight(start, length));
    this.show(isHidden ? boxes[0][1] - this.#span / 2 : this.#from, this.#span);
  }

  zoom(factor, anchor = 0.5) {
    const span = Math.min(this.#length, Math.max(1, this.#span / factor));
    this.show(this.#from + anchor * (this.#span - span), span);
  }

  pan(pixels) {
    this.show(this.#from - (pixels / this.element.clientWidth) * this.#span, this.#span);
  }

  show(from = this.#from, span = this.#span) {
    this.#from = Math.max(0, Math.min(from, this.#length - span));
    this.#span = span;
    const scale = this.element.clientWidth / span;
    RULER.font = `11px ${getComputedStyle(this.element).fontFamily}`;
    const boxes = this.#lanes.flatMap((lane, depth) => this.#boxes(lane, depth, scale));
    this.element.classList.toggle("wb-has-marks", this.#marked.size > 0);
    this.element.replaceChildren(...this.#ticks(scale), ...boxes);
  }

  tip(box) {
    const [, name, kind] = this.#items[box.dataset.item];
    return [name, `${kind} · ${formatTime(Number(box.dataset.length))}`];
  }

  #inSight(start, length) {
    return start + length >= this.#from && start <= this.#from + this.#span;
  }

  #boxes(lane, depth, scale) {
    const boxes = [];
    const drawnUpTo = [-Infinity, -Infinity]; // A marked box is never left out.
    for (const [item, start, length] of lane) {
      if (!this.#inSight(start, length)) continue;
      const left = Math.max(start - this.#from, 0) * scale;
      const right = Math.min(start + length - this.#from, this.#span) * scale;
      const isMarked = this.#marked.has(item);
      if (right - left < THINNEST && left < drawnUpTo[Number(isMarked)]) continue;
      const width = Math.max(right - left, THINNEST);
      drawnUpTo[Number(isMarked)] = left + width;
      const [label, , , colour] = this.#items[item];
      const place = `left: ${left}px; top: ${LANE * (depth + 1)}px; width: ${width}px`;
      const attributes = {
        class: `wb-timeline-box ${colour ? "wb-kernel" : "wb-layer"} ${isMarked ? "wb-marked" : ""}`,
        style: colour ? `${place}; --fill: ${colour}` : place,
        "data-item": item,
        "data-length": length,
      };
      boxes.push(h("div", attributes, fitted(label, width - INDENT)));
    }
    return boxes;
  }

  #ticks(scale) {
    if (!scale) return [];
    const least = 90 / scale;
    const power = 10 ** Math.floor(Math.log10(least));
    const step = power * [1, 2, 5, 10].find((factor) => power * factor >= least);
    const ticks = [];
    for (
      let count = Math.ceil(this.#from / step);
      count * step < this.#from + this.#span;
      count++
    ) {
      const [left, time] = [(count * step - this.#from) * scale, formatTime(count * step, 9)];
      const fits = left + INDENT + RULER.measureText(time).width <= this.#span * scale;
      ticks.push(h("div", { class: "wb-timeline-tick", style: `left: ${left}px` }, fits && time));
    }
    return ticks;
  }
}

function formatTime(microseconds, digits = 3) {
  const [size, unit] =
    microseconds >= 1e6 ? [1e6, "s"] : microseconds >= 1e3 ? [1e3, "ms"] : [1, "µs"];
  return microseconds ? `${Number((microseconds / size).toPrecision(digits))} ${unit}` : "0";
}

/** A drag pans, and anything shorter is a click on whatever was under the pointer. */
function listenForDrags(track, onclick) {
  const { element } = track;
  element.addEventListener("pointerdown", (down) => {
    if (down.button) return;
    const item = down.target.dataset.item;
    let [x, isDrag] = [down.clientX, false];
    element.setPointerCapture(down.pointerId);
    element.onpointermove = (move) => {
      isDrag ||= Math.abs(move.clientX - down.clientX) > 3;
      if (isDrag) track.pan(move.clientX - x);
      if (isDrag) x = move.clientX;
    };
    element.onpointerup = element.onpointercancel = (end) => {
      element.onpointermove = element.onpointerup = element.onpointercancel = null;
      if (!isDrag && end.type === "pointerup") onclick(item === undefined ? null : Number(item));
    };
  });
}

function render({ model, el }) {
  const link = new Link(model, el);
  const track = new Track();
  const legend = h("span", { class: "wb-timeline-legend" });
  const toolbar = h(
    "div",
    { class: "wb-toolbar" },
    h("span"),
    iconButton("Zoom in on the timeline", "M8 3v10M3 8h10", () => track.zoom(2)),
    iconButton("Zoom out of the timeline", "M3 8h10", () => track.zoom(0.5)),
    iconButton("Show the whole run", "M2 4v8M14 4v8M4 8h8M6 6 4 8l2 2M10 6l2 2-2 2", () =>
      track.zoom(0),
    ),
  );
  const area = h("div", { class: "wb-timeline" }, toolbar, track.element, legend);
  const tooltip = new Tooltip(area);
  el.append(area);

  link.watch("_lanes", (lanes) => {
    const key = ([label, colour]) =>
      h("span", {}, h("i", { style: `background: ${colour}` }), label);
    const caption = h(
      "span",
      { class: "wb-note", title: `${lanes.caption} Ctrl + wheel zooms, and dragging pans.` },
      lanes.caption,
    );
    toolbar.firstChild.replaceWith(caption);
    legend.replaceChildren(...lanes.legend.map(key));
    track.load(lanes);
  });
  link.watch("_marked", (items) => track.mark(items));

  listenForDrags(track, (index) => link.latest("select", { index }));
  track.element.addEventListener("pointermove", (event) => {
    if (targetOf(event).dataset.item)
      tooltip.show(track.tip(targetOf(event)), event.clientX, event.clientY);
    else tooltip.hide();
  });
  const zoomByWheel = (event) => {
    if (!event.ctrlKey && !event.metaKey) return; // A plain wheel scrolls the notebook.
    event.preventDefault();
    const { left, width } = track.element.getBoundingClientRect();
    track.zoom(Math.exp(-event.deltaY / 200), (event.clientX - left) / width);
  };
  track.element.addEventListener("wheel", zoomByWheel, { passive: false });
  const resizes = new ResizeObserver(() => track.show());
  resizes.observe(track.element);
  return () => {
    resizes.disconnect();
    link.close();
  };
}

export default { render };
