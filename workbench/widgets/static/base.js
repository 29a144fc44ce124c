// Shared by every widget: `script()` in base.py puts this file in front of the widget's own.

const REST_MILLISECONDS = 1000;

/** @param {number} value @param {number} low @param {number} high */
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** @param {Event} event */
const targetOf = (event) => /** @type {HTMLElement} */ (event.target);

/**
 * An element. Strings become text, never markup; `onclick` and the like become listeners.
 * @template {keyof HTMLElementTagNameMap} Name
 * @param {Name} name
 * @param {Record<string, any>} attributes
 * @param {...any} children
 * @returns {HTMLElementTagNameMap[Name]}
 */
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

/**
 * A square button that shows a path drawn on a 16 × 16 grid.
 * @param {string} label @param {string} path @param {() => unknown} onclick
 */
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
 * One view's line to Python. It adds the theme and the `notices` to `el`.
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
  #resting = 0;
  #onClose = () => {};
  /** Whether the kernel that made the widget has ended. */
  isGone = false;
  notices = h("div", { class: "wb-notices" });

  /** @param {WidgetModel} model @param {HTMLElement} el */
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
    const wait = h("div", { class: "wb-wait", "aria-live": "polite" });
    this.notices.append(banner, wait);
    el.append(this.notices);
    this.#watchKernel();
    this.watch("error", (error) => Object.assign(banner, { textContent: error, hidden: !error }));
    this.#listen("msg:custom", ({ reply, result, waiting = "" }) => {
      wait.textContent = waiting;
      this.#pending.get(reply)?.(result);
      this.#pending.delete(reply);
      this.#showBusy();
    });
    // Python then brings the static form up to date, which the notebook saves.
    this.#listen("change", () => {
      clearTimeout(this.#resting);
      this.#resting = setTimeout(
        () => this.isGone || model.send({ event: "rested" }),
        REST_MILLISECONDS,
      );
    });
  }

  /**
   * Call `show` with the trait's value, now and whenever it changes.
   * @param {string} trait @param {(value: any) => unknown} show
   */
  watch(trait, show) {
    this.#listen(`change:${trait}`, () => show(this.#model.get(trait)));
    show(this.#model.get(trait));
  }

  /**
   * Call the request `_action`. It gives null after an error, which the banner shows.
   * @param {string} action @param {object} args @returns {Promise<any>}
   */
  ask(action, args = {}) {
    if (this.isGone) return Promise.resolve(null);
    const id = `${this.#view}-${this.#count++}`;
    return new Promise((resolve) => {
      this.#pending.set(id, resolve);
      this.#showBusy();
      this.#model.send({ id, action, arguments: args });
    });
  }

  /**
   * Like `ask`, but while one is on its way only the newest waits. `then` gets the last result.
   * @param {string} action @param {object} args @param {(result: any) => unknown} then
   */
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
    clearTimeout(this.#resting);
    this.#onClose();
    for (const [event, listener] of this.#listeners) this.#model.off(event, listener);
  }

  /** A restart ends the widget's connection. Only the kernel itself tells of a shutdown or a crash. */
  #watchKernel() {
    const { kernel } = this.#model.widget_manager;
    const end = () => this.#end();
    const check = () =>
      ["restarting", "autorestarting", "terminating", "dead"].includes(kernel.status) && end();
    kernel?.statusChanged.connect(check);
    kernel?.disposed.connect(end);
    this.#onClose = () => {
      kernel?.statusChanged.disconnect(check);
      kernel?.disposed.disconnect(end);
    };
    // A widget that is drawn from a notebook's saved state never had a connection.
    const checkClass = () => this.#root.matches(".jupyter-widgets-disconnected") && end();
    this.#listen("comm_live_update", () => queueMicrotask(checkClass));
    checkClass();
  }

  #end() {
    if (this.isGone) return;
    this.isGone = true;
    this.#root.classList.add("wb-gone");
    const words = "The kernel is gone, so this shows what was there last. Run this cell again.";
    this.notices.append(h("div", { class: "wb-warning wb-gone-notice", role: "status" }, words));
    for (const resolve of this.#pending.values()) resolve(null);
    this.#pending.clear();
    this.#showBusy();
  }

  /** @param {string} event @param {(content?: any) => void} listener */
  #listen(event, listener) {
    this.#listeners.push([event, listener]);
    this.#model.on(event, listener);
  }

  #showBusy() {
    this.#root.setAttribute("aria-busy", `${this.#pending.size > 0}`);
  }
}
