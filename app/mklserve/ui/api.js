// The public API. The key is asked for when the server wants one, and kept for this tab only.

const KEY = "mklserve-key";
let asking = null;

export const hasKey = () => sessionStorage.getItem(KEY) !== null;
const offerChange = () => (document.querySelector("#change-key").hidden = !hasKey());
offerChange();

// A key replaces the one that is kept only once the server has accepted it.
export function askForKey(note = "It is kept in this tab only.") {
  const ask = async (note) => {
    const key = await typedKey(note);
    if (key === null) return false;
    const { status } = await fetch("models?light=true&limit=1", { headers: authorised(key) });
    if (status === 401) return ask("That key was not accepted.");
    sessionStorage.setItem(KEY, key);
    offerChange();
    dispatchEvent(new Event("keyaccepted"));
    return true;
  };
  return (asking ??= ask(note).finally(() => (asking = null)));
}

function typedKey(note) {
  const dialog = document.querySelector("#key");
  const input = dialog.querySelector("input");
  dialog.querySelector("#key-hint").textContent = note;
  dialog.returnValue = input.value = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue ? input.value.trim() : null)));
}

const authorised = (key = sessionStorage.getItem(KEY)) => (key === null ? {} : { Authorization: `Bearer ${key}` });

// Unlike fetch, this tells how far an upload has come.
function exchange(method, path, body, { accept, onProgress }) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    const isJson = body && !(body instanceof FormData);
    request.open(method, path);
    request.responseType = "blob";
    for (const header of Object.entries(authorised())) request.setRequestHeader(...header);
    if (isJson) request.setRequestHeader("Content-Type", "application/json");
    if (accept) request.setRequestHeader("Accept", accept);
    if (onProgress) request.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total);
    request.onload = () => resolve(request);
    request.onerror = () => reject(new Error("The server cannot be reached, or a file has changed since it was chosen."));
    request.send(isJson ? JSON.stringify(body) : body);
  });
}

// Gives the reply's body as a Blob.
export async function send(method, path, body, options = {}) {
  if (options.outlastsPage) return fetch(path, { method, headers: authorised(), keepalive: true });
  const { status, response } = await exchange(method, path, body, options);
  if (status < 400) return response;
  if (status === 401) {
    if (await askForKey(hasKey() ? "That key was not accepted." : undefined)) return send(method, path, body, options);
    throw Object.assign(new Error("This server needs an API key."), { status });
  }
  const problem = await asJson(response).catch(() => ({}));
  throw Object.assign(new Error(problem.detail ?? `The server answered ${status}.`), { status, notice: problem.notice });
}

const asJson = async (blob) => JSON.parse(await blob.text());
export const get = async (path) => asJson(await send("GET", path));
export const post = async (path, body, onProgress) => asJson(await send("POST", path, body, { onProgress }));
export const modelPath = (id) => `models/${encodeURIComponent(id)}`;
export const namePath = (name) => `names/${encodeURIComponent(name)}`;

// `uploads` are pairs of a field and a file.
export function form(uploads, spec = {}) {
  const data = new FormData();
  for (const [field, file] of uploads) data.append(field, file);
  data.append("spec", JSON.stringify(spec));
  return data;
}
