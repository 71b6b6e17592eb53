import { Cursor } from "../syntax/cursor.js";
import type { Place } from "../syntax/place.js";
import { is, isName, type Token } from "../syntax/tokens.js";

/** A time travel clause. Its places are in the text that was searched. */
export interface TravelClause {
  readonly clause: Place;
  /** What the value may be. SYSTEM_TIME takes a ref or a snapshot ID too. SOURCE_TIME reads the table's history. */
  readonly takes: "anything" | "version" | "time" | "source-time";
  readonly value: Place;
  /** The value, where it is just one string or number. */
  readonly literal: string | undefined;
}

const OPENINGS = new Map<string, TravelClause["takes"]>([
  ["FOR SYSTEM_TIME AS OF", "anything"],
  ["FOR SOURCE_TIME AS OF", "source-time"],
  ["FOR SYSTEM_VERSION AS OF", "version"],
  ["FOR VERSION AS OF", "version"],
  ["FOR TIMESTAMP AS OF", "time"],
  ["VERSION AS OF", "version"],
  ["TIMESTAMP AS OF", "time"],
  ["AT ( VERSION =>", "version"],
  ["AT ( TIMESTAMP =>", "time"],
]);
const FIRST_WORDS = ["FOR", "VERSION", "TIMESTAMP", "AT"];
const UNIT = /^(microsecond|millisecond|second|minute|hour|day|week|month|year)s?$/i;
const WANTED = "a ref in single quotes, a snapshot ID or a timestamp";

function skipBrackets(cursor: Cursor): void {
  cursor.expect("(");
  if (!cursor.sees(")")) cursor.fragment(WANTED);
  cursor.expect(")");
}

/** A literal, a typed literal, a call, `current_date` and its kin, or anything in brackets. */
function skipTerm(cursor: Cursor): void {
  const { kind, value } = cursor.peek();
  const after = cursor.peek(1);
  const interval = cursor.sees("INTERVAL");
  if (kind === "word" && (interval || after.kind === "string" || is(after, "("))) cursor.next();
  if (cursor.sees("(")) skipBrackets(cursor);
  else if (["string", "number"].includes(cursor.peek().kind) || /^current_|^localtimestamp$/i.test(value))
    cursor.next();
  else throw cursor.unexpected(WANTED);
  if (interval && cursor.peek().kind === "word" && UNIT.test(cursor.peek().value)) cursor.next();
  while (cursor.sees("::")) {
    cursor.next();
    cursor.identifier("a type");
  }
}

function readClause(cursor: Cursor, opening: string): TravelClause {
  const start = cursor.peek();
  cursor.expect(opening);
  const first = cursor.peek();
  if (cursor.sees("-")) cursor.next();
  skipTerm(cursor);
  while (cursor.sees("+") || cursor.sees("-")) {
    cursor.next();
    skipTerm(cursor);
  }
  const value = cursor.since(first);
  if (opening.startsWith("AT")) cursor.expect(")");
  const literal = value.length === first.length && first.kind !== "word" ? first.value : undefined;
  return { clause: cursor.since(start), takes: OPENINGS.get(opening)!, value, literal };
}

/** Finds the clauses in the spellings of the standard, Spark, Trino and DuckDB. */
export function findTravelClauses(tokens: readonly Token[]): TravelClause[] {
  const clauses: TravelClause[] = [];
  let end = 0;
  for (const [index, token] of tokens.entries()) {
    if (token.offset < end || !isName(tokens[index - 1]) || !FIRST_WORDS.some((word) => is(token, word))) continue;
    const cursor = new Cursor(tokens, index);
    const opening = [...OPENINGS.keys()].find((phrase) => cursor.sees(phrase));
    if (!opening) continue;
    const found = readClause(cursor, opening);
    clauses.push(found);
    end = found.clause.offset + found.clause.length;
  }
  return clauses;
}
