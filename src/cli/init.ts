import { existsSync } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { LakeError, messageOf, printable } from "../base/index.js";
import { likelySecrets, sourceTables, starterConfig, starterSource } from "../lake/index.js";
import type { TableColumns } from "../postgres/index.js";
import type { GlobalOptions } from "./invocation.js";

function unreadable(error: unknown): undefined {
  console.error(`The source could not be read: ${messageOf(error)}`);
}

function describeSecrets(tables: readonly TableColumns[] | undefined): string[] {
  if (!tables) return ["It excludes the usual names of secrets. Check them against your own columns."];
  const listed = (heading: string, kind: "excluded" | "inKey"): string[] => {
    const lines = tables
      .filter(({ schema }) => schema === "public")
      .flatMap((table) => likelySecrets(table)[kind].map((column) => `  public.${table.name}.${column}`));
    return lines.length > 0 ? [heading, ...lines] : [];
  };
  return [
    ...listed("It excludes these columns, which look like secrets:", "excluded"),
    ...listed("These look like secrets too, but a key cannot be excluded. To hide one, mask it with hash:", "inKey"),
  ];
}

export async function run({ config: file }: GlobalOptions, sourceUrl?: string): Promise<void> {
  const source = starterSource(sourceUrl);
  if (existsSync(file))
    throw new LakeError("usage", `${file} exists already.`, { fix: "Edit it, or name a new file with --config." });
  const url = sourceUrl ?? process.env.DATABASE_URL;
  const tables = url ? await sourceTables(url).catch(unreadable) : undefined;
  try {
    await mkdir(dirname(file), { recursive: true, mode: 0o700 });
    await writeFile(file, starterConfig(source, tables), { flag: "wx", mode: 0o600 });
  } catch (error) {
    throw new LakeError("failed", `Cannot write ${file}: ${messageOf(error)}`, {
      fix: "Name another file with --config.",
    });
  }
  console.log(
    printable([`Wrote ${file}, which mirrors public.*.`, ...describeSecrets(tables), "\nNext:\n"].join("\n")),
  );
  if (source.variable && (!url || process.env[source.variable] !== url))
    console.log(`  export ${source.variable}=…   # the source's URL, so that its password stays out of the file`);
  console.log("  lake doctor   # checks the source, and lists what Lake will create there\n  lake run");
}
