/** The closing quote is never followed by another, so that a text can be read in only one way. */
const NAME = '(?:"(?:[^"]|"")+"(?!")|[^."])+';
const TABLE = new RegExp(`^(?:(${NAME})((?:\\.${NAME})*)\\.)?(${NAME})$`, "su");

/** The literal text between a pattern's stars. A name has one piece. */
export type Pieces = readonly string[];

export interface TablePattern {
  /** Undefined where none is written, which means `public`. */
  readonly schema: Pieces | undefined;
  readonly name: Pieces;
  /** Its schema has several levels, as only the lake's can. */
  readonly isNested: boolean;
  /** It has no star, so it names one table. */
  readonly exact: boolean;
  matches(table: { readonly schema: string; readonly name: string }): boolean;
}

/** Takes the first fit of each piece, so that no pattern can make matching slow. */
export function matchesPieces([first = "", ...middle]: Pieces, name: string): boolean {
  const last = middle.pop();
  if (last === undefined) return name === first;
  if (!name.startsWith(first)) return false;
  let at = first.length;
  for (const piece of middle) {
    const found = name.indexOf(piece, at);
    if (found === -1) return false;
    at = found + piece.length;
  }
  return name.slice(at).endsWith(last);
}

function piecesOf(text: string): Pieces {
  const pieces = [""];
  for (const token of text.match(/"(?:[^"]|"")+"|./gsu) ?? []) {
    if (token === "*") pieces.push("");
    else pieces[pieces.length - 1] += token.startsWith('"') ? token.slice(1, -1).replaceAll('""', '"') : token;
  }
  return pieces;
}

/** Reads `schema.table`, with `*` for any characters and double quotes around a name that holds a dot or a star. */
export function parseTablePattern(text: string): TablePattern | undefined {
  const [, outer, inner = "", last] = TABLE.exec(text) ?? [];
  if (last === undefined) return undefined;
  const [schema, name] = [outer === undefined ? undefined : piecesOf(outer + inner), piecesOf(last)];
  const within = schema ?? ["public"];
  return {
    schema,
    name,
    isNested: inner !== "",
    exact: within.length === 1 && name.length === 1,
    matches: (table) => matchesPieces(within, table.schema) && matchesPieces(name, table.name),
  };
}

/** An entry of a `tables:` list leaves out what it matches if it begins with `!`. */
export function splitEntry(entry: string): { from: string; leaveOut: boolean } {
  return { from: entry.replace(/^!\s*/, ""), leaveOut: entry.startsWith("!") };
}

/** Of the entries that match a table, the one that counts. A name outranks a pattern, and `!` wins between equals. */
export function decidingEntry<T extends { readonly exact: boolean; readonly leaveOut: boolean }>(
  matching: readonly T[],
): T | undefined {
  const rank = ({ exact, leaveOut }: T): number => 2 * Number(exact) + Number(leaveOut);
  return matching.toSorted((a, b) => rank(a) - rank(b)).at(-1);
}
