// The public API. The key is asked for when the server wants one, and kept for this tab only.

const KEY = "mklserve-key";
let asking = null;

export const hasKey = () => sessionStorage.getItem(KEY) !== null;

function askForKey() {
  const dialog = document.querySelector("#key");
  const input = dialog.querySelector("input");
  asking ??= new Promise((resolve) => {
    dialog.querySelector("#key-hint").textContent = hasKey()
      ? "That key was not accepted."
      : "It is kept in this tab only.";
    dialog.returnValue = input.value = "";
    dialog.onclose = () => {
      if (dialog.returnValue) sessionStorage.setItem(KEY, input.value.trim());
      asking = null;
      resolve(Boolean(dialog.returnValue));
    };
    dialog.showModal();
  });
  return asking;
}

export async function send(method, path, body) {
  const headers = hasKey() ? { Authorization: `Bearer ${sessionStorage.getItem(KEY)}` } : {};
  const isJson = body && !(body instanceof FormData);
  if (isJson) headers["Content-Type"] = "application/json";
  const reply = await fetch(path, { method, headers, body: isJson ? JSON.stringify(body) : body }).catch(() => {
    throw new Error("The server cannot be reached. Check that it is running.");
  });
  if (reply.ok) return reply;
  if (reply.status === 401) {
    if (await askForKey()) return send(method, path, body);
    sessionStorage.removeItem(KEY);
  }
  const problem = await reply.json().catch(() => ({}));
  const error = new Error(problem.detail ?? `The server answered ${reply.status}.`);
  throw Object.assign(error, { status: reply.status });
}

export const get = async (path) => (await send("GET", path)).json();
export const post = async (path, body) => (await send("POST", path, body)).json();
export const modelPath = (id) => `models/${encodeURIComponent(id)}`;

export function form(fields) {
  const data = new FormData();
  for (const [name, value] of Object.entries(fields)) data.append(name, value);
  return data;
}
