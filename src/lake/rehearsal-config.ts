import { invariant, LakeError, suggestion } from "../base/index.js";
import type { RehearsalConfig } from "../rehearsal/index.js";
import type { Environment } from "./config/document.js";
import { parseConfig } from "./config/load.js";
import { postgresUrl, SOURCE_FORM } from "./config/mirrors.js";
import { configSchema } from "./config/schema.js";
import { readConfigText } from "./config/text.js";
import { mirrorConfigs } from "./mirrors.js";

type Keys = Record<string, unknown>;

const NEEDED = ["format_version", "compatibility", "on_breaking", "mirrors"];
/** A mirror's keys that have no say in what a migration does to its tables. */
const NOT_NEEDED = ["commit_interval", "auto_copy_limit", "slot_warning", "parallel_copies", "copy_rate", "copy_from"];

function isKeys(value: unknown): value is Keys {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

function only(keys: Keys, wanted: (key: string) => boolean): Keys {
  return Object.fromEntries(Object.entries(keys).filter(([key]) => wanted(key)));
}

function chooseMirror(file: string, mirrors: Keys, name: string | undefined): string {
  const known = Object.keys(mirrors).filter((key) => !(isKeys(mirrors[key]) && "query" in mirrors[key]));
  const chosen = name ?? (known.length === 1 ? known[0] : undefined);
  if (chosen !== undefined && known.includes(chosen)) return chosen;
  if (known.length === 0)
    throw new LakeError("usage", `${file} has no mirror of tables, so no migration can be judged by it.`, {
      fix: "Give --config the file that production uses.",
    });
  const fix = `Choose one with --mirror: ${known.join(", ")}.`;
  throw name === undefined
    ? new LakeError("usage", `${file} has several mirrors.`, { fix })
    : new LakeError("usage", `${file} has no mirror of tables named ${name}.`, { fix: suggestion(name, known) ?? fix });
}

/**
 * One mirror, with the scratch database for its source. An unknown key is still a mistake, since it may be a needed
 * one.
 */
export async function loadRehearsalConfig(
  file: string,
  { url, mirror }: { readonly url: string; readonly mirror?: string | undefined },
  env: Environment = process.env,
): Promise<RehearsalConfig> {
  if (!postgresUrl(url)) throw new LakeError("usage", `--on must be ${SOURCE_FORM}.`);
  const narrow = (data: unknown): unknown => {
    if (!isKeys(data)) return data;
    const { shape } = configSchema(".");
    const needed = only(data, (key) => NEEDED.includes(key) || !Object.hasOwn(shape, key));
    const mirrors = data.mirrors ?? {};
    if (!isKeys(mirrors)) return needed;
    const name = chooseMirror(file, mirrors, mirror);
    const written = mirrors[name];
    if (!isKeys(written)) return { ...needed, mirrors: { [name]: written } };
    // No value is masked, so any key will do.
    const standIns = { source: url, ...("mask_key" in written && { mask_key: "rehearsal" }) };
    return { ...needed, mirrors: { [name]: { ...only(written, (key) => !NOT_NEEDED.includes(key)), ...standIns } } };
  };
  const config = parseConfig(await readConfigText(file), file, env, narrow);
  const [chosen] = mirrorConfigs(config);
  invariant(chosen, "the chosen mirror follows tables");
  const policy = { compatibility: config.compatibility, onBreaking: config.on_breaking };
  return { mirror: chosen, formatVersion: config.format_version, policy };
}
