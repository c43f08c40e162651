// JSON.parse would round large integers, turn 1.0 into 1 and reorder names such as "2". So keys
// and cells stay the text that the coordinator sent, and these functions only cut it into parts.

// The texts of an array's items, or of an object's names and values in turn.
export function parts(text) {
  const found = [];
  for (let at = 0, start = 0, depth = 0, isQuoted = false; at < text.length; at++) {
    const character = text[at];
    if (isQuoted && character === "\\") at++;
    else if (character === '"') isQuoted = !isQuoted;
    else if (isQuoted) continue;
    else if ("[{".includes(character)) start = depth++ ? start : at + 1;
    else if ("]}".includes(character) ? --depth === 0 : depth === 1 && ",:".includes(character)) {
      found.push(text.slice(start, at).trim());
      start = at + 1;
    }
  }
  return found.filter(Boolean);
}

// A map from an object's names to the texts of their values.
export function members(text) {
  const found = parts(text);
  return new Map(found.flatMap((name, index) => (index % 2 ? [] : [[JSON.parse(name), found[index + 1]]])));
}
