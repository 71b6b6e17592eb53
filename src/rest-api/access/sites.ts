import type { IncomingHttpHeaders } from "node:http";
import { isIP } from "node:net";
import ipaddr from "ipaddr.js";
import type { ServerConfig } from "../config.js";
import { forbidden } from "../errors.js";

export function isLoopback(host: string): boolean {
  const bare = host.replace(/^\[(.*)\]$/, "$1").toLowerCase();
  return isIP(bare) ? ipaddr.process(bare).range() === "loopback" : /^localhost\.?$/.test(bare);
}

/** Whether nobody on the network can read or change what is sent there. */
export function isPrivateChannel(url: URL): boolean {
  return url.protocol === "https:" || (url.protocol === "http:" && isLoopback(url.hostname));
}

function nameOf(authority: string): string {
  return authority.replace(/:\d*$/, "").toLowerCase();
}

/**
 * Keeps out the pages of other sites, which a browser lets send requests to any address, loopback too.
 * Such a page shows in Origin or Sec-Fetch-Site, or in Host if it has pointed its own DNS name at this server.
 */
export function siteCheck(config: ServerConfig): (headers: IncomingHttpHeaders, isPage: boolean) => void {
  const named = new Set(config.allowedHosts?.map(nameOf));
  const checksHost = isLoopback(config.host) || named.size > 0;
  const usual = new Set([...named, "127.0.0.1", "localhost"]);

  return (headers, isPage) => {
    const { host = "", origin } = headers;
    const name = nameOf(host);
    if (checksHost && !usual.has(name) && !isLoopback(name) && !isIP(name.replace(/^\[(.*)\]$/, "$1"))) {
      throw forbidden(
        `This server does not answer to the name "${name}". If the name is yours, add it to server.allowed_hosts.`,
      );
    }
    if (origin !== undefined) {
      // A proxy may have replaced Host, so a page at one of the server's own names passes too.
      const authority = /^https?:\/\/(.+)$/.exec(origin.toLowerCase())?.[1];
      const isOwn = authority === host.toLowerCase() || (authority !== undefined && named.has(authority));
      if (!isOwn) throw forbidden(`This server takes no requests from pages of ${origin}.`);
    }
    const site = headers["sec-fetch-site"];
    const followsLink = isPage && headers["sec-fetch-mode"] === "navigate";
    if ((site === "cross-site" || site === "same-site") && !followsLink) {
      throw forbidden("This server takes no requests from pages of other sites.");
    }
  };
}
