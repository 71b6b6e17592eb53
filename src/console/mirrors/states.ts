import type { Tone } from "../parts/notices.js";
import type { MirrorInfo } from "../wire.js";

const TONES: Readonly<Record<MirrorInfo["state"], Tone>> = {
  new: "quiet",
  stopped: "warn",
  copying: "busy",
  streaming: "good",
  paused: "warn",
  failing: "bad",
};

export function toneOf({ state, healthy }: MirrorInfo): Tone {
  return (state === "streaming" || state === "copying") && !healthy ? "bad" : TONES[state];
}

/** Says in words, too, that a mirror which is at work has a problem. */
export function labelOf(mirror: MirrorInfo): string {
  return toneOf(mirror) === TONES[mirror.state] ? mirror.state : "unhealthy";
}

/** What the state means for the user, where it asks something of them. */
export function adviceOn({ state, isQuery }: MirrorInfo): string | undefined {
  const held = isQuery ? "" : " Meanwhile, its slot holds WAL on the source's disk.";
  if (state === "new") return "This mirror has never run. `lake run` starts it.";
  if (state === "stopped") return `No process is running this mirror. \`lake run\` starts it.${held}`;
  return state === "paused" ? `This mirror is paused, also across restarts.${held}` : undefined;
}
