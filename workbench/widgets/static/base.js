// Shared by every widget: `script()` in base.py puts this file in front of the widget's own.

/** An element. Strings become text, never markup; `onclick` and the like become listeners. */
function h(name, attributes = {}, ...children) {
  const element = document.createElement(name);
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (value !== false && value != null)
      element.setAttribute(key, value === true ? "" : value);
  }
  element.append(...children.flat().filter((child) => child !== false && child != null));
  return element;
}

/** A square button that shows a path drawn on a 16 × 16 grid. */
function iconButton(label, path, onclick) {
  const button = h("button", {
    class: "wb-button wb-icon",
    title: label,
    "aria-label": label,
    onclick,
  });
  button.innerHTML = `<svg viewBox="0 0 16 16" aria-hidden="true"><path d="${path}"/></svg>`;
  return button;
}

/**
 * One view's line to Python. It adds the theme and the error banner to `el`.
 * Call `close()` from the function that `render` returns.
 */
class Link {
  #model;
  #root;
  #listeners = [];
  #pending = new Map();
  #queued = new Map();
  #view = Math.random().toString(36).slice(2); // Replies go to every view of a widget.
  #count = 0;

  constructor(model, el) {
    this.#model = model;
    this.#root = el;
    el.classList.add("wb", "tex2jax_ignore", "mathjax_ignore");
    // To JupyterLab, plain keys are commands: D twice would delete the cell.
    el.addEventListener("keydown", (event) => {
      const isShortcut =
        event.ctrlKey || event.metaKey || event.altKey || (event.shiftKey && event.key === "Enter");
      if (!isShortcut) event.stopPropagation();
    });
    const banner = h("div", { class: "wb-error", role: "alert", title: "Click to dismiss" });
    banner.onclick = () => (banner.hidden = true);
    el.append(banner);
    this.watch("error", (error) => Object.assign(banner, { textContent: error, hidden: !error }));
    this.#listen("msg:custom", ({ reply, result }) => {
      this.#pending.get(reply)?.(result);
      this.#pending.delete(reply);
      this.#showBusy();
    });
  }

  /** Call `show` with the trait's value, now and whenever it changes. */
  watch(trait, show) {
    this.#listen(`change:${trait}`, () => show(this.#model.get(trait)));
    show(this.#model.get(trait));
  }

  /** Call the `@request` method `_action`. It gives null after an error, which the banner shows. */
  ask(action, args = {}) {
    const id = `${this.#view}-${this.#count++}`;
    return new Promise((resolve) => {
      this.#pending.set(id, resolve);
      this.#showBusy();
      this.#model.send({ id, action, arguments: args });
    });
  }

  /** Like `ask`, but while one is on its way only the newest waits. `then` gets the last result. */
  async latest(action, args = {}, then = () => {}) {
    const running = this.#queued.has(action);
    this.#queued.set(action, { args, then });
    if (running) return;
    let sent, result;
    while (sent !== this.#queued.get(action)) {
      sent = this.#queued.get(action);
      result = await this.ask(action, sent.args);
    }
    this.#queued.delete(action);
    sent.then(result);
  }

  close() {
    for (const [event, listener] of this.#listeners) this.#model.off(event, listener);
  }

  #listen(event, listener) {
    this.#listeners.push([event, listener]);
    this.#model.on(event, listener);
  }

  #showBusy() {
    this.#root.setAttribute("aria-busy", this.#pending.size > 0);
  }
}
