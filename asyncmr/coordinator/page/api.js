let clockOffset = 0;

// The coordinator's time, which is what the times in its answers are in.
export const now = () => Date.now() / 1000 + clockOffset;
export const encodePath = (path) => path.split("/").map(encodeURIComponent).join("/");

export async function request(url, options = {}) {
  const headers = { Accept: "application/json", "Asyncmr-Page": "1", ...options.headers };
  const response = await fetch(url, { ...options, headers });
  if (response.status === 401) location.reload();
  if (!response.ok) throw new Error((await response.json()).error.message);
  const offset = (Date.parse(response.headers.get("Date")) - Date.now()) / 1000;
  clockOffset = Math.abs(offset) > 2 ? offset : 0; // The header has only whole seconds.
  return response;
}

export const get = async (url) => (await request(url)).json();

// The start of a stream as text, and whether there is more. A fault cuts it short.
export async function head(stream, limit) {
  const [reader, decoder] = [stream.getReader(), new TextDecoder()];
  let text = "";
  while (text.length <= limit) {
    try {
      const { done, value } = await reader.read();
      if (done) return { text, isCut: false };
      text += decoder.decode(value, { stream: true });
    } catch (error) {
      if (!text) throw error;
      return { text, isCut: true };
    }
  }
  reader.cancel();
  return { text: text.slice(0, limit), isCut: true };
}
