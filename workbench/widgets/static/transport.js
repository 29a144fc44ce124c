// The debugger's controls: buttons, keys, and a slider that lies on the strip of live memory.

const ICONS = {
  start: "M3.5 3v10M12.5 3 6 8l6.5 5z",
  back: "M10 3 5 8l5 5",
  step: "m6 3 5 5-5 5",
  end: "M12.5 3v10M3.5 3 10 8l-6.5 5z",
  play: "M4.5 2.5 13 8l-8.5 5.5z",
  pause: "M5.5 3v10M10.5 3v10",
  resume: "M2 3.5 8 8l-6 4.5zM8.5 3.5l6 4.5-6 4.5z",
  over: "M2 9a6 6 0 0 1 11.5-1.5M14 3.5v4.2H9.8M8 12.5v.1",
  into: "M8 1.5v8M4.8 6.5 8 9.7l3.2-3.2M8 13.5v.1",
  out: "M8 10V2M4.8 5 8 1.8 11.2 5M8 13.5v.1",
};
const PLAY_MILLISECONDS = 350;

class DebuggerControls {
  #link;
  #onKey;
  /** What `Transport.show` sends. @type {Record<string, any>} */
  #state = {};
  #run = null; // While playing or continuing, an object that stands for that one run.
  #moves = []; // Clicks that wait for their turn. Repeats are sent as one, so none is lost.
  #isScrubbing = false;
  #buttons = {};
  #keys = {};
  #slider = h("input", { type: "range", min: 0, "aria-label": "Step" });
  #strip = h("div", {
    class: "wb-strip",
    title: "Live memory at each step. Ticks are checkpoints.",
  });
  #counter = h("output", { class: "wb-counter" });
  #memory = h("span", { class: "wb-memory" });
  #chips = h("div", { class: "wb-chips" });
  #skip = h(
    "button",
    { class: "wb-button", title: "Pass over constants and the nodes that only compute sizes" },
    "Skip shapes",
  );

  /** @param {WidgetModel} model @param {HTMLElement} el */
  constructor(model, el) {
    const link = new Link(model, el);
    this.#link = link;
    const runTo = h(
      "button",
      { class: "wb-button", onclick: () => this.#ask("run_to_selection") },
      "Run to",
    );
    const mark = h(
      "button",
      { class: "wb-button", onclick: () => link.ask("toggle_breakpoint") },
      h("i", { class: "wb-stop" }),
      "Breakpoint",
    );
    this.#keys = { b: () => mark.click(), r: () => runTo.click() };
    const group = (...children) => h("span", { class: "wb-group" }, children);
    const toolbar = h(
      "div",
      { class: "wb-toolbar" },
      group(
        this.#button("start", "Start (Home)", ["Home"], () => this.#scrub(0)),
        this.#button("back", "Back (← or ,)", ["ArrowLeft", ","], () => this.#move("back")),
        this.#button("play", "Play (Space)", [" "], () => this.#toggleRun(true)),
        this.#button("step", "Step (→ or .)", ["ArrowRight", "."], () => this.#move("step")),
        this.#button("end", "End (End)", ["End"], () => this.#move("finish")),
      ),
      group(
        this.#button("over", "Over (N)", ["n"], () => this.#move("step_over")),
        this.#button("into", "Into (I)", ["i"], () => this.#move("step_into")),
        this.#button("out", "Out (O)", ["o"], () => this.#move("step_out")),
        this.#button("resume", "Continue (C)", ["c"], () => this.#toggleRun(false)),
      ),
      group(runTo, mark, this.#skip),
    );
    const track = h("div", { class: "wb-track" }, this.#strip, this.#slider);
    el.classList.add("wb-transport");
    el.dataset.lmSuppressShortcuts = "true";
    const status = h("div", { class: "wb-transport-status" }, this.#counter, this.#memory);
    el.append(
      h("div", { class: "wb-transport-frame", tabindex: 0 }, toolbar, track, status, this.#chips),
    );

    this.#slider.oninput = () => this.#scrub(this.#slider.valueAsNumber);
    this.#skip.onclick = () => link.ask("skip", { skips: !this.#state.skips });
    // The graph and the inspector are other widgets, and JupyterLab lets no key bubble out of them.
    this.#onKey = (event) =>
      el.checkVisibility() && el.closest(".wb-view")?.contains(event.target) && this.#press(event);
    document.addEventListener("keydown", this.#onKey, { capture: true });
    link.watch("state", (state) => {
      this.#show(state);
      const name = state.selected;
      runTo.classList.toggle("wb-idle", !name);
      runTo.title = `Run to ${name || "the node or layer that is selected in the graph"} (R)`;
      mark.title = `Set or clear a breakpoint on ${name || "the next node"} (B)`;
    });
  }

  close() {
    this.#run = null;
    document.removeEventListener("keydown", this.#onKey, { capture: true });
    this.#link.close();
  }

  #button(name, label, keys, action) {
    for (const key of keys) this.#keys[key] = action;
    this.#buttons[name] = iconButton(label, ICONS[name], action);
    return this.#buttons[name];
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const [target, key] = [
      targetOf(event),
      event.key.length > 1 ? event.key : event.key.toLowerCase(),
    ];
    const isTyping = target.matches("input:not([type=range], [readonly])");
    const movesItself = target.matches(".wb-stage, select, input") && target !== this.#slider;
    const isTaken =
      key === " "
        ? target.matches("select, button:not(.wb-icon)")
        : key.startsWith("Arrow")
          ? movesItself
          : key.length > 1 && movesItself && !target.matches(".wb-stage");
    if (isTyping || isTaken || event.ctrlKey || event.metaKey || event.altKey || !this.#keys[key])
      return;
    event.preventDefault();
    this.#keys[key]();
  }

  #ask(action, args) {
    this.#setRun(null);
    return this.#link.ask(action, args);
  }

  async #move(name) {
    const last = this.#moves.at(-1);
    if (this.#moves.length > 1 && last.name === name) last.count++;
    else if (this.#moves.push({ name, count: 1 }) === 1) {
      for (; this.#moves.length; this.#moves.shift()) await this.#ask("move", this.#moves[0]);
    }
  }

  #scrub(position) {
    if (this.#link.isGone) return this.#showPosition(this.#state.position);
    this.#setRun(null);
    this.#isScrubbing = true;
    this.#showPosition(position);
    this.#link.latest("goto", { position }, () => {
      this.#isScrubbing = false;
      this.#showPosition(this.#state.position);
    });
  }

  async #toggleRun(isPlaying) {
    const run = this.#run?.isPlaying === isPlaying ? null : { isPlaying };
    this.#setRun(run);
    while (run && this.#run === run) {
      const pause = new Promise((resolve) =>
        setTimeout(resolve, isPlaying ? PLAY_MILLISECONDS : 0),
      );
      const goesOn = await this.#link.ask("advance", { is_playing: isPlaying });
      if (goesOn) await pause;
      else if (this.#run === run) this.#setRun(null);
    }
  }

  #setRun(run) {
    this.#run = run;
    for (const name of ["play", "resume"]) {
      const isActive = run?.isPlaying === (name === "play");
      this.#buttons[name].setAttribute("aria-pressed", isActive);
      this.#buttons[name].querySelector("path").setAttribute("d", ICONS[isActive ? "pause" : name]);
    }
  }

  #show(state) {
    this.#state = state;
    if (!state.strip) return;
    this.#slider.max = state.extent;
    if (!this.#isScrubbing) this.#showPosition(state.position);
    // A button that is really disabled would lose the focus, and the keys with it.
    for (const [name, button] of Object.entries(this.#buttons)) {
      button.classList.toggle(
        "wb-idle",
        name === "start" || name === "back" ? !state.position : state.isDone,
      );
    }
    this.#skip.setAttribute("aria-pressed", state.skips);
    this.#memory.textContent = state.memory;
    this.#drawStrip(state);
    const chip = (label, onclick, ...children) =>
      h("button", { class: "wb-chip", title: label, onclick }, children);
    if (this.#chips.contains(document.activeElement)) this.#slider.focus({ preventScroll: true });
    this.#chips.replaceChildren(
      ...state.breakpoints.map((name, number) =>
        chip(
          "Remove this breakpoint",
          () => this.#link.ask("remove_breakpoint", { number }),
          h("i", { class: "wb-stop" }),
          name,
          " ×",
        ),
      ),
      ...(state.assigned.length
        ? [
            chip(
              "Undo the last assignment",
              () => this.#move("undo"),
              `Assigned: ${state.assigned.join(", ")} ↶`,
            ),
          ]
        : []),
    );
  }

  #showPosition(position) {
    const { length, extent, place, hasFailed } = this.#state;
    this.#slider.value = position;
    this.#strip.style.setProperty("--wb-done", `${(100 * position) / (extent || 1)}%`);
    const total = length === null ? "" : ` of ${length.toLocaleString("en")}`;
    this.#counter.replaceChildren(
      h("b", {}, `Step ${position.toLocaleString("en")}`),
      total,
      place && ` · ${place}`,
      hasFailed ? h("b", { class: "wb-failed" }, " · failed") : "",
    );
  }

  #drawStrip({ strip, extent, checkpoints }) {
    const peak = Math.max(1, ...strip.map(([, bytes]) => bytes));
    const outline = strip
      .map(([position, bytes]) => `H${position}V${1 - (0.92 * bytes) / peak}`)
      .join("");
    const ticks = checkpoints.map((position) => `M${position} 1v-.16`).join("");
    this.#strip.innerHTML = `<svg viewBox="0 0 ${extent || 1} 1" preserveAspectRatio="none">
      <path class="wb-area" d="M0 1${outline}V1z"/><path class="wb-ticks" d="${ticks}"/></svg>`;
  }
}

export default {
  render({ model, el }) {
    const controls = new DebuggerControls(model, el);
    return () => controls.close();
  },
};
