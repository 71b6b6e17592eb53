import { LakeError } from "../../base/index.js";
import { Connection, inspectServer } from "../../postgres/index.js";
import { exclusively } from "../../supervisor/index.js";
import type { MirrorConfig, MirrorContext, Teardown } from "../model/api.js";
import { claimSlot, forgetSource, removeFromSource } from "../setup/removal.js";
import type { LeasedMirror } from "../state/runtime.js";
import { MirrorState } from "../state/store.js";

function whileStopped<T>(
  name: string,
  context: MirrorContext,
  action: (mirror: Omit<LeasedMirror, "config">) => Promise<T>,
): Promise<T> {
  const state = new MirrorState(context.catalog, name);
  const work = { catalog: context.catalog, leaseName: state.leaseName, title: `The mirror ${name}` };
  return exclusively(work, (lease) => action({ ...context, state, lease }));
}

/** For a mirror that has left the config, and whose source Lake therefore cannot reach. Gives the name of its slot. */
export function forgetMirror(name: string, context: MirrorContext): Promise<string> {
  return whileStopped(name, context, async (mirror) => {
    const source = await mirror.state.source();
    if (!source) throw new LakeError("usage", `The lake knows of no slot of a mirror ${name}.`);
    await forgetSource(mirror, source);
    return source.slot;
  });
}

export function teardownMirror(config: MirrorConfig, context: MirrorContext): Promise<Teardown> {
  return whileStopped(config.name, context, async (mirror) => {
    const source = await mirror.state.source();
    if (!source) return { removed: [], leftSql: undefined };
    const teardown = await Connection.use(config.source, async (db) => {
      await claimSlot(context.catalog, db, source.slot);
      const isOther = (await inspectServer(db)).identity !== source.identity;
      const result = await removeFromSource(db, source.slot);
      if (!isOther || result.removed.length > 0) return result;
      throw new LakeError(
        "failed",
        `The database at ${db.place} is not the one that was mirrored, and has nothing of this mirror's.`,
        {
          fix: `Point the source URL at the mirrored database, whose slot ${source.slot} may still hold WAL. If that is gone, \`lake resync\` moves the mirror here.`,
        },
      );
    });
    await forgetSource(mirror, source);
    return teardown;
  });
}
