import { expect, test } from "vitest";
import { type ErrorKind, LakeError } from "../../src/base/index.js";
import { transact } from "../../src/catalog/index.js";

/** Each attempt's commit ends in turn as given. */
async function run(endings: (ErrorKind | "committed" | "no commit")[], afterCommit?: ErrorKind) {
  const discarded: (number | "shared")[] = [];
  const options = { attempts: 3, subject: "t", discard: async () => discarded.push("shared") };
  const outcome = await transact(options, async ({ number, onAbort, commit }) => {
    onAbort(() => Promise.reject(new Error("Storage is away")));
    onAbort(async () => discarded.push(number));
    const ending = endings[number]!;
    if (ending === "no commit") return ending;
    await commit(async () => {
      if (ending !== "committed") throw new LakeError(ending, "No.");
    });
    if (afterCommit) throw new LakeError(afterCommit, "Later.");
    return ending;
  }).catch((error: LakeError) => `${error.kind}: ${error.message}`);
  return [outcome, discarded];
}

test.each([
  [["committed"], "committed", []],
  [["no commit"], "no commit", [0, "shared"]],
  [["conflict", "committed"], "committed", [0]],
  [["conflict", "unknown-outcome"], "unknown-outcome: No.", [0]],
  [["refused"], "refused: No.", [0, "shared"]],
  [["conflict", "conflict", "conflict"], "conflict: t kept changing through 3 attempts. No.", [0, 1, 2, "shared"]],
] as const)("commits that end as %j give %s, and discard %j", async (endings, outcome, discarded) => {
  expect(await run([...endings])).toEqual([outcome, discarded]);
});

test("a failure after the commit neither repeats it nor discards its files", async () => {
  expect(await run(["committed", "refused"], "conflict")).toEqual(["conflict: Later.", []]);
});
