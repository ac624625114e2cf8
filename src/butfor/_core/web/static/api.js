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
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

export const about = await api("about");

/** One investigation: its saved `state`, `files` and `outputs`, and its latest job of each action. */
export class Investigation {
  #saving = Promise.resolve();

  static async open(id) {
    return Object.assign(new Investigation(), await api(`investigations/${id}`));
  }

  get #path() {
    return `investigations/${this.id}`;
  }

  /** Save the title and the state. Saves go in order, so the last one wins. */
  save() {
    const send = () => api(this.#path, "PATCH", { title: this.title, state: this.state });
    return (this.#saving = this.#saving.then(send, send));
  }

  async refresh() {
    const { files, outputs } = await api(this.#path);
    Object.assign(this, { files, outputs });
  }

  async upload(file) {
    if (file.size > about.uploadLimit) {
      throw new Error(`${file.name} is larger than the limit of ${about.uploadLimit / 2 ** 20} MB.`);
    }
    await api(`${this.#path}/files/${encodeURIComponent(file.name)}`, "PUT", file);
    await this.refresh();
  }

  async copy(investigation, name) {
    await api(`${this.#path}/files`, "POST", { investigation, name });
    await this.refresh();
  }

  /** Run a short action, and return its result. */
  call(action, given = {}) {
    return api(`${this.#path}/calls`, "POST", { action, arguments: given });
  }

  /** Start a long action, and return its job. */
  async start(action, given = {}) {
    await this.save();
    return (this.jobs[action] = await api(`${this.#path}/jobs`, "POST", { action, arguments: given }));
  }

  /** The address of an output or, from the folder "files", of an upload. */
  download(name, folder = "outputs") {
    return address(`api/${this.#path}/${folder}/${encodeURIComponent(name)}`);
  }
}
