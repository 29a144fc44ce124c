const GROUPINGS = { node: "Nodes", op: "Operators", layer: "Layers" };

function render({ model, el }) {
  const link = new Link(model, el);
  const toolbar = h("div", { class: "wb-toolbar" });
  const list = h("div", { class: "wb-bars-list" });
  const details = h("div", { class: "wb-bars-details" });
  const frame = h("div", { class: "wb-bars" }, toolbar, list, details);
  el.append(frame);

  link.watch("_height", (height) => (frame.style.height = `${height}px`));
  link.watch("_view", ({ by, bars, details: html }) => {
    const hadFocus = list.contains(document.activeElement);
    toolbar.replaceChildren(
      ...Object.entries(GROUPINGS).map(([key, label]) => {
        const onclick = () => link.latest("group", { by: key });
        return h("button", { class: "wb-button", "aria-pressed": `${key === by}`, onclick }, label);
      }),
    );
    const longest = Math.max(...bars.map((bar) => bar.share)) || 1;
    const rows = bars.map((bar, index) => row(bar, longest, () => link.latest("select", { bar: index })));
    list.replaceChildren(...rows);
    details.innerHTML = html; // Python has escaped all text in it.
    const selected = rows[bars.findIndex((bar) => bar.selected)];
    if (selected) reveal(list, selected);
    if (hadFocus) selected?.focus({ preventScroll: true });
  });
  return () => link.close();
}

function row({ label, time, share, selected, colour, indent }, longest, onclick) {
  const fill = h("span", { style: `width: ${(100 * share) / longest}%; background: ${colour}` });
  return h(
    "button",
    { class: "wb-bars-row", title: label, "aria-pressed": `${selected}`, onclick },
    h("span", { class: "wb-bars-label", style: `padding-left: ${10 * indent}px` }, h("bdi", {}, label)),
    h("span", { class: "wb-bars-track" }, fill),
    h("span", {}, time),
    h("span", { class: "wb-note" }, `${(100 * share).toFixed(1)}%`),
  );
}

/** Unlike scrollIntoView, this leaves the notebook where it is. */
function reveal(list, row) {
  const top = row.offsetTop - list.scrollTop;
  if (top < 0 || top + row.offsetHeight > list.clientHeight) {
    list.scrollTop = row.offsetTop - list.clientHeight / 2;
  }
}

export default { render };
