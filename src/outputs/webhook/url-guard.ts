import { lookup } from "node:dns";
import { isIP, type LookupFunction } from "node:net";
import ipaddr from "ipaddr.js";
import { LakeError } from "../../base/index.js";
import { httpUrl } from "../http-client.js";

const MAX_URL_LENGTH = 2000;
const ALLOW_IT = "If the host is yours, add it to subscriptions.allowed_hosts in lake.yaml.";

/** Forms that wrap an IPv4 address lie outside this range, except the tunnels, which have ranges of their own. */
const GLOBAL_V6 = ipaddr.parseCIDR("2000::/3");

/** "unicast" is what remains without the private, shared, loopback, link-local, multicast and reserved addresses. */
function isPublic(text: string): boolean {
  const address = ipaddr.parse(text);
  return address.range() === "unicast" && (address.kind() === "ipv4" || address.match(GLOBAL_V6));
}

function notPublic(host: string): LakeError {
  return new LakeError("invalid", `The host ${host} is not on the public internet.`, { fix: ALLOW_IT });
}

/** Judges the very addresses that the connection then uses, so a name cannot change its meaning in between. */
const publicLookup: LookupFunction = (host, options, answer) => {
  lookup(host, { ...options, all: true }, (error, addresses) => {
    if (error || !addresses.every(({ address }) => isPublic(address))) answer(error ?? notPublic(host), "");
    else if (options.all) answer(null, addresses);
    else answer(null, addresses[0]!.address, addresses[0]!.family);
  });
};

/**
 * Refuses a subscription's URL that would have Lake speak to its own network, or send rows in the clear. Gives the way to
 * resolve its host, unless that is an allowed one. Messages quote nothing of the URL but its host.
 */
export function guardUrl(text: string, allowedHosts: readonly string[]): LookupFunction | undefined {
  const url = text.length <= MAX_URL_LENGTH ? httpUrl(text) : undefined;
  if (!url) throw new LakeError("invalid", `The url must be an https:// URL of at most ${MAX_URL_LENGTH} characters.`);
  if (url.username || url.password)
    throw new LakeError("invalid", "The url must hold no user or password.", { fix: "Check the signature instead." });
  const port = url.port || (url.protocol === "https:" ? "443" : "80");
  if (allowedHosts.includes(url.hostname) || allowedHosts.includes(`${url.hostname}:${port}`)) return undefined;
  const bare = url.hostname.replace(/^\[(.*)\]$/, "$1");
  if (isIP(bare) && !isPublic(bare)) throw notPublic(url.hostname);
  if (url.protocol !== "https:") throw new LakeError("invalid", "The url must start with https://.", { fix: ALLOW_IT });
  return publicLookup;
}
