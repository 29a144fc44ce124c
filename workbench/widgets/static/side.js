// The side panel's tabs, and the places where the widgets of panels go.

/**
 * @typedef {object} Parts Widgets are given by their ids.
 * @property {string[]} above
 * @property {{title: string, hint?: string, inside?: string[], below?: string[]}[]} tabs
 * @property {string} front
 */

class Side {
  above = h("div", { class: "wb-above" });
  dock = h("div", { class: "wb-dock" });
  #bar = h("div", { class: "wb-tabs", role: "tablist" });
  #details = h("div", { class: "wb-panel" });
  #words = h("div", { class: "wb-words" });
  #inside = h("div", { class: "wb-inside" });
  #grip = h("div", { class: "wb-grip", title: "Drag to resize" });
  element = h(
    "aside",
    { class: "wb-side" },
    this.#grip,
    this.#bar,
    h("div", { class: "wb-tab", role: "tabpanel" }, this.#details, this.#words, this.#inside),
  );
  #link;
  #manager;
  /** @type {Parts} */
  #parts = { above: [], tabs: [], front: "" };
  /** @type {Partial<Chosen>} */
  #chosen = {};
  /** @type {Map<string, {slot: HTMLElement, view: Promise<{remove(): void}>}>} */
  #mounted = new Map();

  /** @param {Link} link @param {WidgetManager} manager */
  constructor(link, manager) {
    [this.#link, this.#manager] = [link, manager];
    this.#grip.onpointerdown = (event) => this.#grip.setPointerCapture(event.pointerId);
    this.#grip.onpointermove = ({ pointerId, clientX }) => {
      if (!this.#grip.hasPointerCapture(pointerId)) return;
      this.element.style.setProperty(
        "--wb-side",
        `${this.element.getBoundingClientRect().right - clientX}px`,
      );
    };
  }

  close() {
    this.#unmount(() => true);
  }

  /** @param {Parts} parts */
  showParts(parts) {
    if (!parts.tabs) return;
    const { above, tabs, front } = parts;
    if (
      String(tabs.map(({ title }) => title)) !== String(this.#parts.tabs.map(({ title }) => title))
    ) {
      const button = ({ title }) =>
        h(
          "button",
          {
            role: "tab",
            "aria-label": title,
            onclick: () => this.#link.latest("turn_to", { tab: title }),
          },
          title,
          h("small"),
        );
      this.#bar.replaceChildren(...tabs.map(button));
    }
    this.#parts = parts;
    tabs.forEach(({ title, hint }, index) => {
      this.#bar.children[index].setAttribute("aria-selected", `${title === front}`);
      this.#bar.children[index].classList.toggle("wb-awaited", Boolean(hint));
    });
    const all = new Set([
      ...above,
      ...tabs.flatMap(({ inside = [], below = [] }) => [...inside, ...below]),
    ]);
    this.#unmount((id) => !all.has(id));
    const { inside = [], below = [] } = tabs.find(({ title }) => title === front);
    this.#fill(this.above, above);
    this.#fill(this.#inside, inside);
    this.#fill(this.dock, below);
    this.#write();
  }

  /** @param {Chosen} chosen */
  showSelection(chosen) {
    if (chosen.details !== this.#chosen.details) this.#details.innerHTML = chosen.details ?? ""; // Python has escaped it.
    if (chosen.id !== this.#chosen.id) this.#details.scrollTop = 0;
    this.#chosen = chosen;
    this.#write();
  }

  #write() {
    const { tabs, front } = this.#parts;
    const { answers = {} } = this.#chosen;
    tabs.forEach(({ title, hint }, index) => {
      this.#bar.children[index].lastChild.textContent = answers[title]?.[0] ?? "";
      if (title !== front) return;
      this.#details.hidden = index > 0;
      this.#words.innerHTML = answers[title]?.[1] ?? ""; // Python has escaped it.
      if (hint) this.#words.append(h("div", { class: "wb-note" }, hint));
    });
  }

  /** Those of other tabs stay, hidden, and so keep their state. @param {HTMLElement} place @param {string[]} ids */
  #fill(place, ids) {
    for (const id of ids.filter((id) => !this.#mounted.has(id))) {
      const slot = place.appendChild(h("div", { class: "wb-slot", "data-widget": id }));
      this.#mounted.set(id, { slot, view: this.#render(id, slot) });
    }
    for (const slot of place.children)
      slot.toggleAttribute("hidden", !ids.includes(slot.getAttribute("data-widget")));
  }

  /** @param {string} id @param {HTMLElement} slot */
  async #render(id, slot) {
    const view = await this.#manager.create_view(await this.#manager.get_model(id));
    slot.append(view.el);
    return view;
  }

  /** @param {(id: string) => boolean} isGone */
  #unmount(isGone) {
    for (const [id, { slot, view }] of [...this.#mounted].filter(([id]) => isGone(id))) {
      this.#mounted.delete(id);
      slot.remove();
      view.then((child) => child.remove());
    }
  }
}
