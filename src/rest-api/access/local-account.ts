import { execFile } from "node:child_process";
import { readFile } from "node:fs/promises";
import type { Socket } from "node:net";
import { endianness } from "node:os";
import ipaddr from "ipaddr.js";

/** The kernel's list is no snapshot, and can skip a line while other connections come and go. */
const LOOKS = 3;
const LSOF_TIMEOUT_MS = 10_000;

function endOf(address: string | undefined, port: number | undefined): string {
  return address && ipaddr.isValid(address) ? `${ipaddr.process(address)} ${port}` : "unknown";
}

/** Linux prints an address as 32-bit words in the machine's byte order. */
function procEnd(field: string): string {
  const [address = "", port = ""] = field.split(":");
  const words = Buffer.from(address, "hex");
  const bytes = endianness() === "LE" ? words.swap32() : words;
  return endOf(ipaddr.fromByteArray([...bytes]).toString(), Number.parseInt(port, 16));
}

/** This account's open connections from a port, each as its own end and the other. */
async function connectionsInProc(port: number, uid: number): Promise<string[][]> {
  const tables = await Promise.all(
    ["tcp", "tcp6"].map((name) => readFile(`/proc/net/${name}`, "utf8").catch(() => "")),
  );
  const mark = `:${port.toString(16).toUpperCase().padStart(4, "0")} `;
  const lines = tables.flatMap((table) => table.split("\n")).filter((line) => line.includes(mark));
  return lines.flatMap((line) => {
    const [, local = "", remote = "", , , , , owner, , inode] = line.trim().split(/\s+/);
    // A socket that its program has closed has no inode, and is listed as root's whoever it belonged to.
    return owner === String(uid) && inode !== "0" ? [[procEnd(local), procEnd(remote)]] : [];
  });
}

async function connectionsByLsof(port: number, uid: number): Promise<string[][]> {
  const words = ["-nP", "-Fn", "-a", `-u${uid}`, `-iTCP:${port}`];
  const listing = await new Promise<string>((resolve) =>
    execFile("lsof", words, { timeout: LSOF_TIMEOUT_MS }, (_, stdout) => resolve(stdout)),
  );
  const lines = listing.matchAll(/^n\[?([\w.:]+?)\]?:(\d+)->\[?([\w.:]+?)\]?:(\d+)$/gm);
  return Array.from(lines, ([, from, fromPort, to, toPort]) => [
    endOf(from, Number(fromPort)),
    endOf(to, Number(toPort)),
  ]);
}

async function isOwn({ remoteAddress, remotePort, localAddress, localPort }: Socket): Promise<boolean> {
  const uid = process.geteuid?.();
  if (uid === undefined || remotePort === undefined) return false;
  const [theirs, ours] = [endOf(remoteAddress, remotePort), endOf(localAddress, localPort)];
  const list = process.platform === "linux" ? connectionsInProc : connectionsByLsof;
  for (let look = 0; look < LOOKS; look++)
    if ((await list(remotePort, uid)).some(([from, to]) => from === theirs && to === ours)) return true;
  return false;
}

const answers = new WeakMap<Socket, Promise<boolean>>();

/** Whether a program of Lake's own account holds the other end. False too where the system does not tell. */
export function isFromOwnAccount(socket: Socket): Promise<boolean> {
  const answer = answers.get(socket) ?? isOwn(socket);
  answers.set(socket, answer);
  return answer;
}
