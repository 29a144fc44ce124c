const METRICS = { time: "Time", throughput: "Throughput", speedup: "Speed-up" };
const REACH = 28; // Pixels within which the nearest dot counts as hovered.

function render({ model, el }) {
  const link = new Link(model, el);
  const toolbar = h("div", { class: "wb-toolbar" });
  const picture = h("div", { class: "wb-timings-picture" });
  const area = h("div", { class: "wb-timings-area" }, picture);
  const legend = h("div", { class: "wb-toolbar wb-timings-legend" });
  const remarks = h("div", { class: "wb-timings-remarks" });
  const tooltip = new Tooltip(area);
  el.classList.add("wb-timings");
  el.append(toolbar, area, legend, remarks);

  const button = (pressed, onclick, ...content) =>
    h(
      "button",
      { class: "wb-button", "aria-pressed": pressed == null ? null : `${pressed}`, onclick },
      content,
    );

  link.watch("_view", (view) => {
    if (!view.svg) return;
    /** @type {HTMLElement[]} */
    const controls = Object.entries(METRICS).map(([metric, label]) =>
      button(metric === view.metric, () => link.latest("choose", { metric }), label),
    );
    controls.push(h("span", { class: "wb-spacer" }));
    if (view.progress) {
      controls.push(h("span", { class: "wb-note", role: "status" }, `Measuring: ${view.progress}`));
      controls.push(button(null, () => link.ask("stop"), "Stop"));
    }
    if (view.published !== null) {
      controls.push(button(view.published, () => link.ask("toggle_published"), "Cumo's V100"));
    }
    toolbar.replaceChildren(...controls);
    legend.replaceChildren(
      ...view.curves.map(({ label, colour, symbol, shown }, curve) => {
        const swatch = h("span", { style: `color: ${colour}`, "aria-hidden": "true" }, symbol);
        return button(shown, () => link.ask("toggle", { curve }), swatch, label);
      }),
    );
    // Python has escaped all text in both.
    picture.innerHTML = view.svg;
    remarks.innerHTML = view.remarks;
    tooltip.hide();
  });

  area.addEventListener("pointermove", (event) => {
    const nearest = nearestDot(picture, event);
    if (nearest) tooltip.show(model.get("_view").tips[nearest.id], nearest.x, nearest.y);
    else tooltip.hide();
  });
  return () => link.close();
}

function nearestDot(picture, { clientX, clientY }) {
  let nearest = null;
  for (const dot of picture.querySelectorAll("g[id^='dot-']")) {
    const box = dot.getBoundingClientRect();
    const [x, y] = [box.left + box.width / 2, box.top + box.height / 2];
    const distance = Math.hypot(x - clientX, y - clientY);
    if (distance < (nearest?.distance ?? REACH)) nearest = { id: dot.id, x, y, distance };
  }
  return nearest;
}

export default { render };
