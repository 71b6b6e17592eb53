import { unescape as decodePercents } from "node:querystring";
import type { Authenticator } from "../access/authenticator.js";
import type { Answer, Call, Route } from "./route.js";

const MAX_FORM_BYTES = 64 * 1024;

/** Java renews a token by exchange. It gets one only with the client's secret, so a leaked token cannot be kept alive. */
const GRANT_TYPES = ["client_credentials", "urn:ietf:params:oauth:grant-type:token-exchange"];

function refusal(status: number, error: string, description: string): Answer {
  return { status, body: JSON.stringify({ error, error_description: description }) };
}

/** RFC 6749 has the two halves of a Basic header form-encoded, which many clients leave out. Both readings are tried. */
function credentialsOf(call: Call, form: URLSearchParams): string[][] {
  const basic = /^Basic +(\S+)$/i.exec(call.headers.authorization ?? "")?.[1];
  if (!basic) return [[form.get("client_id") ?? "", form.get("client_secret") ?? ""]];
  const halves = /^([^:]*):(.*)$/s.exec(Buffer.from(basic, "base64").toString())?.slice(1) ?? ["", ""];
  return [halves, halves.map((half) => decodePercents(half.replaceAll("+", " ")))];
}

export function tokenRoute(authenticator: Authenticator): Route {
  return {
    method: "POST",
    path: "/v1/oauth/tokens",
    access: "public",
    maxBodyBytes: MAX_FORM_BYTES,
    async handle(call) {
      const form = new URLSearchParams(call.body.toString());
      const grantType = form.get("grant_type");
      if (!grantType) return refusal(400, "invalid_request", "The body must be a form with a grant_type.");
      if (!GRANT_TYPES.includes(grantType)) return refusal(400, "unsupported_grant_type", "Use client_credentials.");
      for (const [id = "", secret = ""] of credentialsOf(call, form)) {
        const issued = await authenticator.issueToken(id, secret, call.address);
        if (!issued) continue;
        const body = JSON.stringify({
          access_token: issued.token,
          token_type: "bearer",
          expires_in: issued.lifetimeS,
          issued_token_type: "urn:ietf:params:oauth:token-type:access_token",
        });
        return { status: 200, body };
      }
      return refusal(401, "invalid_client", "No entry of server.clients has that ID and secret.");
    },
  };
}
