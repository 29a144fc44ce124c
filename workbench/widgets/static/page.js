// A saved page: it stands in for Jupyter and for the kernel, with the answers that page.py recorded.

const HITS_AT_ONCE = 100;

/** As much of a widget's model as the front end uses. */
class SavedModel {
  /** @type {Map<string, Set<Function>>} */
  #listeners = new Map();
  #state;
  #answer;

  /**
   * @param {Record<string, any>} state
   * @param {SavedView} manager
   * @param {(action: string, args: any) => any} answer
   */
  constructor(state, manager, answer) {
    this.#state = state;
    this.widget_manager = manager;
    this.#answer = answer;
  }

  /** @param {string} trait */
  get(trait) {
    return this.#state[trait];
  }

  /** @param {string} trait @param {unknown} value */
  set(trait, value) {
    this.update({ [trait]: value });
  }

  /** @param {Record<string, unknown>} traits */
  update(traits) {
    const changed = Object.keys(traits).filter((trait) => traits[trait] !== this.#state[trait]);
    Object.assign(this.#state, traits);
    for (const trait of changed) this.#emit(`change:${trait}`);
  }

  /** @param {string} event @param {Function} listener */
  on(event, listener) {
    this.#listeners.set(event, (this.#listeners.get(event) ?? new Set()).add(listener));
  }

  /** @param {string} event @param {Function} listener */
  off(event, listener) {
    this.#listeners.get(event)?.delete(listener);
  }

  save_changes() {}

  /** @param {{id?: string, action?: string, arguments?: object}} request */
  send({ id, action, arguments: args }) {
    if (!action) return;
    this.set("error", "");
    const result = this.#answer(action, args);
    if (result === undefined)
      this.set("error", "A saved page cannot do that. It needs a notebook.");
    this.#emit("msg:custom", { reply: id, result });
  }

  /** @param {string} event @param {unknown} [content] */
  #emit(event, content) {
    for (const listener of this.#listeners.get(event) ?? []) listener(content);
  }
}

class SavedView {
  #content;
  /** @type {Map<string, SavedModel>} */
  #models = new Map();
  #group = "home";
  #reveals = 0;
  #selected;
  #color;
  #parts;

  /** @param {any} content What `_Recorder.record` returns. */
  constructor(content) {
    this.#content = content;
    for (const [id, state] of Object.entries(content.widgets)) {
      const answer = (action, args) =>
        id === content.root ? this.#answer(action, args) : this.#pick(id, args);
      this.#models.set(id, new SavedModel(state, this, answer));
    }
    this.root = this.#models.get(content.root);
    const isKept = (id) => this.#models.has(id);
    const { above, tabs, front } = this.root.get("_parts");
    const kept = tabs
      .filter((tab) => !tab.hint)
      .map((tab) => ({
        ...tab,
        inside: tab.inside?.filter(isKept),
        below: tab.below?.filter(isKept),
      }));
    this.#parts = {
      above,
      tabs: kept,
      front: kept.some(({ title }) => title === front) ? front : kept[0].title,
    };
    this.#color = this.root.get("_controls").color;
    this.#selected = content.selected;
    if (content.selected) this.#reveals++;
    this.root.update({ error: "", _progress: {} });
    this.#publish();
  }

  /** @param {string} id */
  async get_model(id) {
    return this.#models.get(id);
  }

  /** @param {SavedModel} model */
  async create_view(model) {
    const style = Object.assign(document.createElement("style"), {
      textContent: model.get("_css"),
    });
    document.head.append(style);
    const module = await import(
      URL.createObjectURL(new Blob([model.get("_esm")], { type: "text/javascript" }))
    );
    const el = document.createElement("div");
    module.default.render({ model, el });
    return { el, remove: () => el.remove() };
  }

  get #scene() {
    return this.#content.scenes[this.#group][this.#color];
  }

  /** The part, then the groups around it. @param {string | null} id @returns {string[]} */
  #lineage(id) {
    return id ? [id, ...this.#lineage(this.#content.parts[id][0])] : [];
  }

  /** @param {string | null} token @returns {string | null} */
  #place(token) {
    return this.#content.targets[token]?.[0] ?? null;
  }

  /** Draw a group. The whole model is drawn as it was saved. @param {string} id */
  #enter(id) {
    const isHome = id === this.#content.scenes.home[this.#color].focus;
    this.#group = isHome ? "home" : id in this.#content.scenes ? id : this.#lineage(id)[1];
  }

  /** @param {string | null} token @param {boolean} reveal */
  #select(token, reveal) {
    const place = this.#place(token);
    this.#selected = token;
    const isStub = token in this.#scene.parents && token !== place;
    if (!place || !(reveal || isStub)) return;
    const parent = this.#lineage(place)[1] ?? place;
    if (!(place in this.#scene.parents)) this.#enter(parent);
    if (!(place in this.#scene.parents)) this.#group = parent;
    this.#reveals++;
  }

  /** @param {string} id @param {{index?: number | null}} args */
  #pick(id, { index }) {
    if (!(id in this.#content.picks)) return undefined;
    return this.#answer("select", { target: this.#content.picks[id][index] ?? null, reveal: true });
  }

  /** @param {string} action @param {any} args @returns {any} undefined for what needs a kernel */
  #answer(action, args) {
    if (action === "search") return this.#search(args);
    if (action === "make_room") return null;
    const place = this.#place(args.target);
    const change = {
      select: () => this.#select(args.target, args.reveal),
      toggle: () =>
        this.#enter(place === this.#scene.focus ? (this.#lineage(place)[1] ?? place) : place),
      focus: () => this.#enter(place),
      fold: () => (this.#group = "home"),
      paint: () => (this.#color = args.name),
      turn_to: () => this.#turnTo(args.tab),
    }[action];
    if (!change) return undefined;
    change();
    this.#publish();
    return null;
  }

  /** A result's colours replace another's, as in a notebook. @param {string} tab */
  #turnTo(tab) {
    const { painters } = this.#content;
    const own = Object.keys(painters).find((color) => painters[color] === tab);
    if (own && ![null, tab].includes(painters[this.#color])) this.#color = own;
    this.#parts = { ...this.#parts, front: tab };
  }

  /** @param {{query: string, start?: number}} request */
  #search({ query, start = 0 }) {
    const whole = query.trim().toLowerCase();
    const words = whole.split(/\s+/);
    const matches = (text) => whole && words.every((word) => text.toLowerCase().includes(word));
    const hits = this.#content.hits.filter(
      ([, name, operator, , maker, layer]) =>
        matches(`${name} ${operator} ${layer}`) &&
        (name.toLowerCase() === whole || !matches(maker)),
    );
    const rank = ([, name, operator]) =>
      [
        name.toLowerCase() === whole,
        operator.toLowerCase() === whole,
        name.toLowerCase().endsWith(whole),
        true,
      ].indexOf(true);
    hits.sort((a, b) => rank(a) - rank(b));
    const parts = new Set(hits.flatMap(([, , , [id]]) => this.#lineage(id)));
    return {
      hits: hits.slice(start, start + HITS_AT_ONCE).map(([row]) => row),
      count: hits.length,
      parts: [...parts],
    };
  }

  #publish() {
    const { selections, targets, parts, headings, painters, remarks, scenes } = this.#content;
    const { details, answers, marks } = selections[targets[this.#selected]?.[1] ?? 0];
    const scene = this.#scene;
    const id =
      this.#lineage(this.#place(this.#selected)).find((part) => part in scene.parents) ?? null;
    const trail = this.#lineage(id ?? scene.focus).filter((part) => part in scenes);
    const leading = new Set([this.#parts.front, painters[this.#color]]);
    const heading = [...leading].map((tab) => headings[tab] ?? "").join("") + remarks;
    const words = Object.entries(answers).map(([tab, [figure, text]]) => [
      tab,
      [figure, text || this.#content.stills[tab]],
    ]);
    this.root.update({
      _scene: scene,
      _parts: this.#parts,
      _controls: {
        ...this.root.get("_controls"),
        color: this.#color,
        heading,
        axes: this.#content.axes[this.#color],
        isSaved: true,
        areSizesFixed: true,
      },
      _selection: {
        id,
        details,
        answers: Object.fromEntries(words),
        reveals: this.#reveals,
        crumbs: trail.reverse().map((part) => [part, parts[part][1], part === scene.focus]),
      },
    });
    for (const [picker, marked] of Object.entries(marks))
      this.#models.get(picker).set("_marked", marked);
  }
}

const packed = Uint8Array.from(atob(document.getElementById("wb-content").textContent), (letter) =>
  letter.charCodeAt(0),
);
const unpacked = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
const view = new SavedView(await new Response(unpacked).json());
document.body.append((await view.create_view(view.root)).el);

export {};
