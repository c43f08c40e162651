const TIMEOUT_MS = 15_000; // A connection to a host that has gone may never fail by itself.
export const SLOW_MS = 120_000; // For what may go through a million tasks, or wait for its turn.
let clockOffset = 0;

// The coordinator's time, which is what the times in its answers are in.
export const now = () => Date.now() / 1000 + clockOffset;
export const encodePath = (path) => path.split("/").map(encodeURIComponent).join("/");

// The error for an answer that refuses has its `status`. One without means that no answer came.
export async function request(url, options = {}) {
  const headers = { Accept: "application/json", "Asyncmr-Page": "1", ...options.headers };
  const response = await fetch(url, { ...options, headers });
  if (response.status === 401) location.reload();
  if (!response.ok) {
    const body = await response.json().catch(() => null); // A proxy's errors are not JSON.
    throw Object.assign(new Error(body?.error?.message ?? `the answer was ${response.status}`), { status: response.status });
  }
  const offset = (Date.parse(response.headers.get("Date")) - Date.now()) / 1000;
  clockOffset = Math.abs(offset) > 2 ? offset : 0; // The header has only whole seconds.
  return response;
}

export const getText = async (url, timeoutMs = TIMEOUT_MS) => (await request(url, { signal: AbortSignal.timeout(timeoutMs) })).text();
export const get = async (url, timeoutMs) => JSON.parse(await getText(url, timeoutMs));
