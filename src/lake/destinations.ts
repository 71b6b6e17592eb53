import { LakeError } from "../base/index.js";
import type { Mirror } from "./mirror.js";

/** Refuses a mirror that has yet to start, and that wants the name of another's table. It would only fill its slot. */
export async function checkDestinations(mirrors: readonly Mirror[]): Promise<void> {
  if (mirrors.length < 2) return;
  const all = await Promise.all(mirrors.map(async (mirror) => ({ mirror, ...(await mirror.destinations()) })));
  const claims = new Map<string, (typeof all)[number]>();
  for (const claim of all) {
    for (const table of claim.tables) {
      const other = claims.get(table) ?? claim;
      claims.set(table, other);
      if (other === claim || !(other.isNew || claim.isNew)) continue;
      throw new LakeError(
        "usage",
        `The mirrors ${other.mirror.name} and ${claim.mirror.name} both write to ${table}.`,
        {
          fix: `Give one of them other names, such as with tables: [{from: "public.*", to: "${claim.mirror.name}.*"}].`,
        },
      );
    }
  }
}
