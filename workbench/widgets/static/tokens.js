// The text that a model wrote. Pointing at a token shows its odds, and a click goes to its step.

/** @typedef {{text: string, colour: string, odds: [string, number][], cost: string}} Token */

/** @param {number} share */
function percent(share) {
  if (share < 0.001) return "<0.1%";
  return share > 0.999 ? ">99.9%" : `${(100 * share).toFixed(1)}%`;
}

class TokenStrip {
  #link;
  /** @type {Token[]} */
  #tokens = [];
  /** @type {HTMLElement[]} */
  #buttons = [];
  #step = 0;
  #text = h("div", { class: "wb-text", role: "group", "aria-label": "Tokens" });
  #odds = h("div", { class: "wb-odds", "aria-live": "polite" });

  /** @param {WidgetModel} model @param {HTMLElement} el */
  constructor(model, el) {
    this.#link = new Link(model, el);
    el.classList.add("wb-tokens");
    el.append(this.#text, this.#odds);
    this.#text.onpointerleave = () => this.#describe(this.#step);
    // The debugger takes the arrow keys of the whole view at the document, so this comes before.
    window.addEventListener("keydown", this.#onKey, { capture: true });
    this.#link.watch("_text", ({ prompt, tokens }) => this.#write(prompt, tokens));
    this.#link.watch("_step", (step) => this.#mark(step));
    requestAnimationFrame(() => this.#mark(this.#step)); // Only then is there anything to scroll.
  }

  close() {
    window.removeEventListener("keydown", this.#onKey, { capture: true });
    this.#link.close();
  }

  /** @param {string} prompt @param {Token[]} tokens */
  #write(prompt, tokens) {
    this.#tokens = tokens;
    this.#buttons = tokens.map(({ text, colour }, step) =>
      h(
        "span",
        {
          class: "wb-token",
          role: "button",
          style: `background: ${colour}`,
          onclick: () => this.#pick(step),
          onpointerenter: () => this.#describe(step),
          onfocus: () => this.#describe(step),
        },
        text,
      ),
    );
    this.#text.replaceChildren(h("span", { class: "wb-prompt" }, prompt), ...this.#buttons);
  }

  /** @param {number} step */
  #pick(step) {
    this.#buttons[step].focus({ preventScroll: true });
    this.#link.latest("pick", { step });
  }

  /** @param {KeyboardEvent} event */
  #onKey = (event) => {
    const here = this.#buttons.indexOf(targetOf(event));
    const move = { ArrowLeft: -1, ArrowRight: 1, Enter: 0 }[event.key];
    const isShortcut = event.shiftKey || event.ctrlKey || event.metaKey || event.altKey;
    if (here < 0 || move === undefined || isShortcut) return;
    event.preventDefault();
    event.stopPropagation();
    this.#pick(clamp(here + move, 0, this.#buttons.length - 1));
  };

  /** @param {number} step */
  #mark(step) {
    this.#step = step;
    this.#buttons.forEach((button, index) => {
      button.setAttribute("aria-pressed", `${index === step}`);
      button.tabIndex = index === step ? 0 : -1;
    });
    const button = this.#buttons[step];
    if (button) {
      const lowest = button.offsetTop + button.offsetHeight - this.#text.clientHeight;
      this.#text.scrollTop = clamp(this.#text.scrollTop, lowest, button.offsetTop);
    }
    this.#describe(step);
  }

  /** @param {number} step */
  #describe(step) {
    const token = this.#tokens[step];
    if (!token) return;
    const odds = token.odds.map(([text, share], rank) =>
      h(
        "span",
        { class: rank ? "wb-rival" : "wb-rival wb-chosen", style: `--wb-share: ${100 * share}%` },
        h("code", {}, text),
        ` ${percent(share)}`,
      ),
    );
    const cost = h("span", { class: "wb-cost" }, token.cost);
    this.#odds.replaceChildren(h("b", {}, `Token ${step}`), ...odds, cost);
  }
}

export default {
  /** @param {{model: WidgetModel, el: HTMLElement}} context */
  render({ model, el }) {
    const strip = new TokenStrip(model, el);
    return () => strip.close();
  },
};
