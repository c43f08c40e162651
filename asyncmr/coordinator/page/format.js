export const count = (number) => number.toLocaleString("en");
export const counted = (number, one, many = `${one}s`) => `${count(number)} ${number === 1 ? one : many}`;
export const moment = (seconds) => new Date(1000 * seconds).toLocaleString("sv");
export const sum = (items, of) => items.reduce((total, item) => total + of(item), 0);

export function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(bytes || 1) / 10));
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function duration(seconds) {
  if (seconds < 60) return `${Math.max(0, seconds).toFixed(seconds < 1 ? 2 : 1)} s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 60
    ? `${minutes} min ${Math.floor(seconds % 60)} s`
    : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

// The coordinator's messages are clauses, without a capital or a full stop.
export const withStop = (text) => text.replace(/\.?$/, ".");
export const sentence = (text) => withStop(text.charAt(0).toUpperCase() + text.slice(1));
