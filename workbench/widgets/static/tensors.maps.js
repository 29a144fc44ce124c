// The tensor inspector's pictures of one card: numbers, a heat map or an image, and the gallery.

/**
 * @typedef {{shape: number[], rows: number, columns: number, index: number[]}} TensorPlane
 * @typedef {{size: number[], levels: string, reach: number, isSigned: boolean, mask: ?number}} TensorCells
 *
 * @typedef {object} TensorState What `Card.state` in tensor_cards.py sends.
 * @property {string} role
 * @property {string} name
 * @property {string} type
 * @property {string} [text]
 * @property {Record<string, string>} [figures]
 * @property {string[]} links The figures that lead to an element.
 * @property {string} bars
 * @property {TensorPlane} plane
 * @property {number[][]} marked
 * @property {{rows?: string[], columns?: string[], index: string[]}} labels
 * @property {string[][]} [numbers]
 * @property {TensorCells & {block: number[]}} map
 * @property {?{spans: ?number[][], range: number[]}} [curve] For a single row.
 * @property {TensorCells & {axis: number}} [gallery]
 * @property {?{size: number[], levels: string, range: number[]}} [image] Null while it is switched off.
 *
 * @typedef {(row: number, column: number) => void} CellHandler
 */

const ZERO_LEVEL = 125;
const MASKED_LEVEL = 252;
/** @type {Record<number, [string, number[]]>} */
const SPECIAL_LEVELS = {
  [MASKED_LEVEL]: ["masked", [138, 148, 160, 0.45]],
  253: ["−inf", [0, 166, 140, 1]],
  254: ["inf", [240, 200, 0, 1]],
  255: ["NaN", [230, 0, 190, 1]],
};
/** Red, green, blue and opacity by level. Zero is clear, so it is the page's colour in either theme. */
const LEVEL_COLORS = Array.from({ length: 256 }, (_, level) => {
  const signed = level / ZERO_LEVEL - 1;
  return (
    SPECIAL_LEVELS[level]?.[1] ?? [
      ...(signed < 0 ? [47, 127, 214] : [232, 104, 32]),
      Math.abs(signed) ** 0.7,
    ]
  );
});
const MOST_LABELS = 40; // along one side; more are thinned, and told on hover
const MOST_FRAMED_TILES = 256;

/** @param {number} level */
function levelColor(level, strength = 1) {
  const [red, green, blue, opacity] = LEVEL_COLORS[level];
  return `rgb(${red} ${green} ${blue} / ${opacity * strength})`;
}

/** @param {number} number */
function briefNumber(number) {
  const size = Math.abs(number);
  return size && (size >= 1e5 || size < 1e-3)
    ? number.toExponential(1)
    : String(Number(number.toPrecision(3)));
}

/** @param {{levels: string}} cells */
function levelsOf({ levels }) {
  return Uint8Array.from(atob(levels), (letter) => letter.charCodeAt(0));
}

/**
 * @param {number[]} size Rows and columns.
 * @param {(row: number, column: number) => number[] | undefined} colorAt
 */
function paintedCanvas([height, width], colorAt) {
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  const image = new ImageData(width, height);
  for (let at = 0; at < width * height; at++) {
    const [red, green, blue, opacity] = colorAt(Math.floor(at / width), at % width) ?? [0, 0, 0, 0];
    image.data.set([red, green, blue, 255 * opacity], 4 * at);
  }
  canvas.getContext("2d")?.putImageData(image, 0, 0);
  return canvas;
}

/**
 * A canvas under a grid of cells that can be clicked.
 * @param {HTMLCanvasElement} canvas
 * @param {number[]} size Rows and columns of cells.
 * @param {Record<string, string>} outlines A path, in cells, for each class.
 * @param {CellHandler} onclick
 * @param {(row: number, column: number) => string} tip
 */
function cellSheet(canvas, [height, width], outlines, onclick, tip) {
  const sheet = h("div", { class: "wb-cells", role: "img" }, canvas);
  const paths = Object.entries(outlines).map(
    ([name, path]) => `<path class="${name}" d="${path}"/>`,
  );
  sheet.insertAdjacentHTML(
    "beforeend",
    `<svg viewBox="0 0 ${width} ${height}" preserveAspectRatio="none">${paths.join("")}</svg>`,
  );
  /** @type {(event: MouseEvent) => [number, number]} */
  const cellAt = ({ clientX, clientY }) => {
    const box = sheet.getBoundingClientRect();
    /** @type {(share: number, count: number) => number} */
    const within = (share, count) => Math.max(0, Math.min(count - 1, Math.floor(share * count)));
    return [
      within((clientY - box.top) / box.height, height),
      within((clientX - box.left) / box.width, width),
    ];
  };
  sheet.onclick = (event) => onclick(...cellAt(event));
  sheet.onmousemove = (event) => (sheet.title = tip(...cellAt(event)));
  return sheet;
}

/**
 * The plane written out. A single row wraps. A wide table shrinks a little, and then scrolls.
 * @param {TensorState} card
 * @param {CellHandler} pick
 */
function numberTable({ numbers = [], marked, map, labels }, pick) {
  const marks = new Set(marked.map(String));
  const levels = map && levelsOf(map);
  const width = numbers[0].length;
  const isRow = numbers.length === 1;
  const cells = numbers.flatMap((texts, row) =>
    texts.map((text, column) => {
      const style = levels && `background: ${levelColor(levels[row * width + column], 0.45)}`;
      const label = labels.columns?.[column];
      const title = isRow ? `Position ${column}` : `Row ${row}, column ${column}`;
      const onclick = () => pick(row, column);
      return h(
        "button",
        { class: marks.has(`${row},${column}`) && "wb-marked", style, title, onclick },
        text,
        label && h("small", {}, label),
      );
    }),
  );
  const lengths = numbers[0].map((_, column) =>
    Math.max(...numbers.map((texts) => texts[column].length)),
  );
  const letters = lengths.reduce((sum, length) => sum + length, 0);
  const style = isRow ? "--columns: 1; --letters: 1" : `--columns: ${width}; --letters: ${letters}`;
  return h("div", { class: isRow ? "wb-numbers wb-wrapped" : "wb-numbers", style }, cells);
}

/**
 * The plane enlarged, as a heat map or in its own colours, with its labels.
 * @param {TensorState} card
 * @param {CellHandler} pick
 */
function enlargedPlane({ map, image, marked, labels, plane }, pick) {
  const [height, width] = map.size;
  const levels = levelsOf(map);
  const canvas = image
    ? colourImage(image)
    : paintedCanvas(map.size, (row, column) => LEVEL_COLORS[levels[row * width + column]]);
  const marks = marked.map(([row, column]) => `M${column} ${row}h1v1h-1z`).join("");
  // One cell of a large map is too small to be seen by its outline.
  const sights =
    marked.length === 1 && width > 24
      ? `M0 ${marked[0][0] + 0.5}H${width}M${marked[0][1] + 0.5} 0V${height}`
      : "";
  const sheet = cellSheet(
    canvas,
    map.size,
    { "wb-sights": sights, "wb-chosen": marks },
    pick,
    (row, column) => {
      const level = levels[row * width + column];
      const value =
        SPECIAL_LEVELS[level]?.[0] ?? `about ${briefNumber((level / ZERO_LEVEL - 1) * map.reach)}`;
      const words = [labels.rows?.[row], labels.columns?.[column]].filter(Boolean).join(", ");
      return `Row ${row * map.block[0]}, column ${column * map.block[1]}${words && ` (${words})`}: ${value}`;
    },
  );
  sheet.classList.add("wb-map");
  sheet.setAttribute("aria-label", image ? "Image" : "Heat map");
  const { rows = [], columns = [] } = labels;
  const aspect = (plane.shape[plane.columns] ?? 1) / (plane.shape[plane.rows] ?? 1);
  const style = `--rows: ${Math.min(rows.length, MOST_LABELS)}; --aspect: ${Math.min(Math.max(aspect, 0.4), height > 1 ? 3 : 12)}`;
  return h(
    "div",
    { class: rows.length || columns.length ? "wb-plane wb-labelled" : "wb-plane", style },
    labelStrip(columns, "column"),
    labelStrip(rows, "row"),
    sheet,
  );
}

/**
 * A single row, such as a sound or logits. The line reaches each cell's least and greatest element.
 * @param {TensorState} card
 * @param {CellHandler} pick
 */
function rowCurve({ map, curve, marked }, pick) {
  const levels = levelsOf(map);
  const canvas = paintedCanvas(map.size, (_, column) => SPECIAL_LEVELS[levels[column]]?.[1]);
  const line = curve.spans.map((span, at) => {
    const points = span?.map((depth) => `${at + 0.5} ${0.03 + 0.00094 * depth}`).join(" ");
    return span ? `${curve.spans[at - 1] ? "L" : "M"}${points}` : "";
  });
  const sights = marked.map(([, column]) => `M${column + 0.5} 0V1`).join("");
  const sheet = cellSheet(
    canvas,
    map.size,
    { "wb-sights": sights, "wb-line": line.join("") },
    pick,
    (_, column) => `Position ${column * map.block[1]}`,
  );
  sheet.classList.add("wb-curve");
  sheet.setAttribute("aria-label", "Curve");
  return sheet;
}

/**
 * Of too many labels, every few are written, each at the start of the cells that it spans.
 * @param {string[]} texts
 * @param {string} side
 */
function labelStrip(texts, side) {
  const step = texts.length > MOST_LABELS ? Math.ceil((1.5 * texts.length) / MOST_LABELS) : 1;
  const spans = texts.flatMap((text, at) => {
    const style =
      step > 1 && `grid-row: span ${Math.min(step, texts.length - at)}; align-self: start`;
    return at % step ? [] : [h("span", { title: text, style }, text)];
  });
  const areLetters = texts.every((text) => text.length === 1);
  return h("div", { class: `wb-${side}-labels${areLetters ? " wb-letters" : ""}` }, spans);
}

/** @param {{size: number[], levels: string}} image */
function colourImage(image) {
  const bytes = levelsOf(image);
  const canvas = paintedCanvas(image.size, (row, column) => {
    const at = 3 * (row * image.size[1] + column);
    return [bytes[at], bytes[at + 1], bytes[at + 2], 1];
  });
  canvas.classList.toggle("wb-smooth", image.size[1] > 64);
  return canvas;
}

/** @param {TensorState} card */
function colourKey({ map, image, curve }) {
  if (image)
    return h(
      "div",
      { class: "wb-key" },
      `black ${briefNumber(image.range[0])}, white ${briefNumber(image.range[1])}`,
    );
  const { reach, isSigned, block, mask } = map;
  const levels = levelsOf(map);
  const stops = [0, 62, 125, 188, 250].slice(isSigned ? 0 : 2).map((level) => levelColor(level));
  const ramp = h("i", { class: "wb-scale", style: `background: linear-gradient(90deg, ${stops})` });
  const specials = Object.keys(SPECIAL_LEVELS)
    .map(Number)
    .filter((level) => levels.includes(level))
    .map((level) => {
      const name =
        SPECIAL_LEVELS[level][0] +
        (level === MASKED_LEVEL && mask ? ` (${briefNumber(mask)})` : "");
      return h("span", {}, h("i", { style: `background: ${levelColor(level)}` }), name);
    });
  const shrunk =
    block[0] * block[1] > 1 &&
    h(
      "span",
      { title: "Each cell shows its element of greatest magnitude" },
      `cells of ${block.join("×")}`,
    );
  if (curve) {
    const [low, high] = curve.range.map(briefNumber);
    return h(
      "div",
      { class: "wb-key" },
      h("span", {}, `${low} at the foot, ${high} at the top`),
      specials,
    );
  }
  const scale =
    reach > 0
      ? h("span", {}, briefNumber(isSigned ? -reach : 0), ramp, briefNumber(reach))
      : levels.includes(ZERO_LEVEL) && h("span", {}, "blank is 0");
  return h("div", { class: "wb-key" }, scale, specials, shrunk);
}

/**
 * All heads or channels side by side, on one scale.
 * @param {TensorCells & {axis: number}} gallery
 * @param {number} current
 * @param {number} aspect About how much wider than high the whole should be.
 * @param {(position: number) => void} choose
 */
function planeGallery(gallery, current, aspect, choose) {
  const [count, height, width] = gallery.size;
  const levels = levelsOf(gallery);
  const across = Math.min(
    Math.ceil(count / Math.max(1, Math.round(Math.sqrt(count / aspect)))),
    count,
  );
  const down = Math.ceil(count / across);
  const canvas = paintedCanvas([down * height, across * width], (row, column) => {
    const tile = Math.floor(row / height) * across + Math.floor(column / width);
    return LEVEL_COLORS[levels[(tile * height + (row % height)) * width + (column % width)]];
  });
  /** @param {number} tile */
  const around = (tile) => `M${tile % across} ${Math.floor(tile / across)}h1v1h-1z`;
  const frames =
    count <= MOST_FRAMED_TILES
      ? Array.from({ length: count }, (_, tile) => around(tile)).join("")
      : "";
  /** @type {(row: number, column: number) => number} */
  const tileAt = (row, column) => Math.min(row * across + column, count - 1);
  const sheet = cellSheet(
    canvas,
    [down, across],
    { "wb-tile-frames": frames, "wb-chosen": around(current) },
    (row, column) => choose(tileAt(row, column)),
    (row, column) => `Enlarge ${tileAt(row, column)} of axis ${gallery.axis}`,
  );
  sheet.style.cssText = `aspect-ratio: ${across} / ${down}; max-width: ${across * 72}px`;
  sheet.setAttribute("aria-label", `All planes along axis ${gallery.axis}`);
  const caption = h(
    "div",
    { class: "wb-key", title: `They share one scale, which reaches ${briefNumber(gallery.reach)}` },
    `all ${count.toLocaleString("en")} on axis ${gallery.axis}`,
  );
  return h("div", { class: "wb-gallery" }, sheet, caption);
}
