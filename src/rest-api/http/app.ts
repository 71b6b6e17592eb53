import { type IncomingMessage, type OutgoingHttpHeaders, STATUS_CODES } from "node:http";
import type { Duplex } from "node:stream";
import Fastify, { type FastifyError, type FastifyInstance, type FastifyReply, type FastifyRequest } from "fastify";
import { formatBytes, type Log, messageOf } from "../../base/index.js";
import type { Authenticator } from "../access/authenticator.js";
import { type Caller, demand, demandAnywhere, maySee } from "../access/caller.js";
import { siteCheck } from "../access/sites.js";
import type { ServerConfig } from "../config.js";
import { badRequest, HttpError, toHttpError } from "../errors.js";
import { type Answer, type Call, errorAnswer, type Route, splitNamespace } from "./route.js";
import type { TlsFiles } from "./tls.js";

const DEFAULT_MAX_BODY_BYTES = 16 * 1024 * 1024;
const MAX_HEAD_BYTES = 16 * 1024;
const RECEIVE_TIMEOUT_MS = 60_000;
const NO_BODY = Buffer.alloc(0);
const STRANGER: Caller = { name: "a caller without credentials", grants: [] };
const USUAL_HEADERS = { "cache-control": "no-store", "x-content-type-options": "nosniff" };

declare module "fastify" {
  interface FastifyRequest {
    caller: Caller | null;
  }
  interface FastifyContextConfig {
    route?: Route;
  }
}

interface AppOptions {
  readonly routes: readonly Route[];
  readonly authenticator: Authenticator;
  readonly config: ServerConfig;
  readonly log: Log;
  readonly tls: TlsFiles | undefined;
}

/** Fastify would want the pieces joined, and making a large buffer for each answer costs more than all else in a load. */
function send(reply: FastifyReply, { status, body = [], headers }: Answer): void {
  const pieces = typeof body === "string" ? [body] : body;
  const head: OutgoingHttpHeaders = { ...reply.getHeaders(), ...USUAL_HEADERS } as OutgoingHttpHeaders;
  if (pieces.length > 0) {
    head["content-type"] = "application/json; charset=utf-8";
    head["content-length"] = pieces.reduce((sum, piece) => sum + Buffer.byteLength(piece), 0);
  }
  const response = reply.hijack().raw.writeHead(status, Object.assign(head, headers));
  response.cork();
  for (const piece of pieces) response.write(piece);
  response.end();
}

function closeSignal({ raw }: FastifyReply): AbortSignal {
  const closed = new AbortController();
  const abort = (): void => closed.abort(badRequest("The caller hung up."));
  if (raw.destroyed) abort();
  raw.once("close", abort);
  return closed.signal;
}

function pathOf(request: FastifyRequest): string {
  return request.url.split("?", 1)[0]!;
}

function namespaceOf(request: FastifyRequest): string[] {
  return splitNamespace((request.params as Call["params"]).namespace);
}

/** Iceberg's Java client writes a space in a path as `+`, where the others mean a plus sign. */
function plainUrl({ url = "/", headers }: IncomingMessage): string {
  const single = url.startsWith("//") ? url.slice(1) : url;
  return String(headers["x-client-version"]).startsWith("Apache Iceberg") ? single.replaceAll("+", "%20") : single;
}

function checkAccess(access: Exclude<Route["access"], "public">, caller: Caller, request: FastifyRequest): void {
  const role = access === "visitor" ? "read" : access;
  const namespace = namespaceOf(request);
  if (!request.routeOptions.url?.includes(":namespace")) demandAnywhere(caller, role);
  else if (access !== "visitor" || !maySee(caller, namespace)) demand(caller, role, namespace);
}

/** What Node's parser refuses never becomes a request, so its answer is written by hand. */
function refuseMalformed(error: NodeJS.ErrnoException, socket: Duplex): void {
  if (error.code === "ECONNRESET" || !socket.writable) return void socket.destroy();
  const problem =
    error.code === "HPE_HEADER_OVERFLOW"
      ? `The URL and headers are larger than ${formatBytes(MAX_HEAD_BYTES)}.`
      : `The request is not complete and valid HTTP (${error.code}).`;
  const { status, body } = errorAnswer(badRequest(problem));
  const head = `HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\ncontent-type: application/json\r\nconnection: close`;
  socket.end(`${head}\r\ncontent-length: ${Buffer.byteLength(body)}\r\n\r\n${body}`, () => socket.destroy());
}

function describeFailure(error: FastifyError, request: FastifyRequest): HttpError {
  if (error.code === "FST_ERR_CTP_BODY_TOO_LARGE") {
    const limit = formatBytes(request.routeOptions.bodyLimit);
    const fix = request.routeOptions.config.route?.maxBodyBytes ? "" : " The limit is server.max_body_size.";
    return new HttpError(413, "BadRequestException", `The body is larger than ${limit}.${fix}`);
  }
  return error.statusCode !== undefined && error.statusCode < 500 ? badRequest(error.message) : toHttpError(error);
}

export function createApp({ routes, authenticator, config, log, tls }: AppOptions): FastifyInstance {
  const checkSite = siteCheck(config);
  const head = { maxHeaderSize: MAX_HEAD_BYTES };

  function fail(error: FastifyError, request: FastifyRequest, reply: FastifyReply): void {
    const failure = describeFailure(error, request);
    const { status } = failure;
    const fields = { status, caller: request.caller?.name, stack: status === 500 ? error.stack : undefined };
    const level = status >= 500 ? "error" : "debug";
    log[level](fields, `${request.method} ${pathOf(request)} was answered ${status}: ${messageOf(error)}`);
    send(reply, errorAnswer(failure));
  }

  const app = Fastify({
    ...(tls ? { https: { ...tls, ...head } } : { http: head }),
    bodyLimit: config.maxBodyBytes ?? DEFAULT_MAX_BODY_BYTES,
    requestTimeout: RECEIVE_TIMEOUT_MS,
    routerOptions: { maxParamLength: MAX_HEAD_BYTES },
    exposeHeadRoutes: false,
    return503OnClosing: false,
    rewriteUrl: plainUrl,
    frameworkErrors: fail,
    clientErrorHandler: refuseMalformed,
  }) as FastifyInstance;

  app.decorateRequest("caller", null);
  app.removeAllContentTypeParsers();
  app.addContentTypeParser("*", { parseAs: "buffer" }, (_request, body, done) => done(null, body));
  app.setErrorHandler(fail);

  // This runs before the body is read, so a stranger cannot make the server hold one.
  app.addHook("onRequest", async (request) => {
    const { route } = request.routeOptions.config;
    checkSite(request.headers, route?.access === "public" && route.method === "GET");
    if (route?.access === "public") return;
    request.caller = await authenticator.identify(request.headers.authorization, request.socket);
    if (route) return checkAccess(route.access, request.caller, request);
    const message = `There is no endpoint ${request.method} ${pathOf(request)}. GET /v1/config lists the catalog's.`;
    throw new HttpError(404, "NotFoundException", message);
  });

  for (const route of routes) {
    app.route({
      method: route.method,
      url: route.path.replace(/\{(\w+)\}/g, ":$1"),
      config: { route },
      ...(route.maxBodyBytes ? { bodyLimit: route.maxBodyBytes } : {}),
      async handler(request, reply) {
        const answer = await route.handle({
          caller: request.caller ?? STRANGER,
          address: request.ip,
          url: request.url,
          namespace: namespaceOf(request),
          params: request.params as Call["params"],
          query: request.query as Call["query"],
          headers: request.headers,
          body: (request.body as Buffer | undefined) ?? NO_BODY,
          abandoned: () => closeSignal(reply),
        });
        send(reply, answer);
      },
    });
  }
  return app;
}
