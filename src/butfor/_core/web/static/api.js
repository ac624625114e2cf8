// Talks to the server. Every address starts with the token, as this script's own does.

export const address = (path) => new URL(`../${path}`, import.meta.url).href;

export async function api(path, method = "GET", content) {
  const json = content !== undefined && !(content instanceof Blob);
  let response;
  try {
    response = await fetch(address(`api/${path}`), {
      method,
      headers: json ? { "Content-Type": "application/json" } : {},
      body: json ? JSON.stringify(content) : content,
    });
  } catch {
    throw new Error("butfor does not answer. Start butfor serve again, and open the address that it prints.");
  }
  if (response.ok) return response.json();
  const isJson = response.headers.get("Content-Type")?.includes("json");
  const { message, field } = isJson ? await response.json() : { message: await response.text() };
  throw Object.assign(new Error(message), { field });
}

export const about = await api("about");

/** The address of a file, by its content. */
export const fileAt = (name, digest) => address(`api/files/${digest}/${encodeURIComponent(name.split("/").at(-1))}`);

/** For `save`: a change that belongs to the last one, or that is not worth an undo. */
export const AMEND = Symbol("amend");

const typingIn = () => (document.activeElement.matches("textarea, input:not([type=checkbox], [type=file])") ? document.activeElement : null);

/** One investigation: its draft in `state`, and its `runs`. It fires "draft" whenever that is saved. */
export class Investigation extends EventTarget {
  #saving = Promise.resolve();
  #calling = Promise.resolve();
  #unsent = null;
  #gesture = null;

  constructor(id) {
    super();
    this.path = `investigations/${id}`;
  }

  /** Load it again. Return whether the draft has changed, as in another tab. */
  async refresh() {
    let isNew;
    await this.#inTurn(async () => {
      const { state, ...rest } = await api(this.path);
      isNew = rest.version !== this.version && !this.#unsent;
      Object.assign(this, this.#unsent ? { runs: rest.runs } : rest, isNew && { state: { files: {}, ...state } });
    });
    return isNew;
  }

  /** Save the draft. The changes of one `gesture`, such as typing in a field, are undone as one. */
  save(gesture = typingIn()) {
    const amend = gesture === AMEND || (gesture !== null && gesture === this.#gesture);
    if (gesture !== AMEND) this.#gesture = gesture;
    const state = JSON.parse(JSON.stringify(this.state));
    if (amend && this.#unsent) {
      this.#unsent.state = state;
      return this.#saving;
    }
    const draft = (this.#unsent = { state, amend });
    return this.#inTurn(async () => {
      if (this.#unsent === draft) this.#unsent = null;
      const { undo, redo, version, crossed } = await api(`${this.path}/draft`, "POST", { ...draft, version: this.version });
      Object.assign(this, { undo, redo, version });
      this.dispatchEvent(new CustomEvent("draft", { detail: { crossed } }));
    });
  }

  /** Go to the draft that "undo" or "redo" leads to. */
  step(direction) {
    this.#gesture = null;
    return this.#inTurn(async () => {
      const { state, ...rest } = await api(`${this.path}/draft/${direction}`, "POST");
      Object.assign(this, rest, { state: { files: {}, ...state } });
    });
  }

  #inTurn(work) {
    return (this.#saving = this.#saving.then(work, work));
  }

  rename(title) {
    this.title = title;
    return api(this.path, "PATCH", { title });
  }

  /** Put a file in the workspace, and return its digest. */
  upload(name, file) {
    if (file.size > about.uploadLimit) throw new Error(`${name} is larger than the limit of ${about.uploadLimit / 2 ** 20} MB.`);
    return api(`${this.path}/files/${encodeURIComponent(name)}`, "PUT", file);
  }

  /** Run a short action, and return its result. Calls wait for each other, so that one worker does. */
  call(name, given = {}, files = {}) {
    const work = JSON.parse(JSON.stringify({ name, arguments: given, files }));
    const send = () => api(`${this.path}/calls`, "POST", work);
    return (this.#calling = this.#calling.then(send, send));
  }

  /** Start a run, and return its number. */
  start(name, form, files = {}, parent = null) {
    return api(`${this.path}/runs`, "POST", { name, arguments: form, files, parent });
  }

  run(number) {
    return api(`${this.path}/runs/${number}`);
  }

  async listRuns() {
    return (this.runs = await api(`${this.path}/runs`));
  }

  /** The address of one of its pages. */
  page(...parts) {
    return ["#", this.id, ...parts].join("/");
  }
}
