import { LakeError, suggestion } from "../../base/index.js";
import type { Catalog } from "../../catalog/index.js";
import type { MirrorInfo, Span } from "../../console/index.js";
import { shape } from "../../format/index.js";
import { MirrorActivity, type MirrorStatus } from "../../mirror/index.js";
import { demand } from "../access/caller.js";
import { HttpError } from "../errors.js";
import { type Answer, type Call, NO_CONTENT, ok, queryText, type Route, type RouteContext } from "../http/route.js";
import { bodyOf } from "../iceberg/requests.js";
import type { SharedStatus } from "../monitoring/status.js";
import { ActivityCharts, SPANS_MS } from "./activity.js";
import type { ConsoleServices, ControlledMirror } from "./services.js";

const PATH = "/lake/v1/mirrors";
/** An order is stored at once. This is how long its answer waits for the mirror to take it up. */
const ORDER_PATIENCE_MS = 10_000;

const readSpan = shape.oneOf(...(Object.keys(SPANS_MS) as Span[]));
const readResync = shape.object({}, { tables: shape.listOf(shape.text) });

async function describeMirror(catalog: Catalog, status: MirrorStatus, isQuery: boolean): Promise<MirrorInfo> {
  const names = await new MirrorActivity(catalog, status.name).sourceNames();
  const uuids = Object.fromEntries([...names].map(([uuid, name]) => [name, uuid]));
  return { ...status, isQuery, uuids };
}

/** With nothing running the mirror, `lake resync` would copy by itself, which is no job for a request. */
async function resync(catalog: Catalog, mirror: ControlledMirror, call: Call): Promise<void> {
  const { tables = [] } = call.body.length > 0 ? bodyOf(call, readResync) : {};
  const known = await mirror.tables();
  const unknown = tables.find((table) => !known.includes(table));
  if (unknown !== undefined)
    throw new LakeError("not-found", `The mirror ${mirror.name} has no table ${unknown}.`, {
      fix: suggestion(unknown, known),
    });
  if (!(await new MirrorActivity(catalog, mirror.name).isRunning()))
    throw new LakeError("conflict", `No process is running the mirror ${mirror.name}.`, {
      fix: "Start `lake run`, or copy once with `lake resync`.",
    });
  await mirror.resync(tables, AbortSignal.timeout(ORDER_PATIENCE_MS));
}

/** A mirror's figures and warnings name tables of any namespace, so these need their role in the whole lake. */
export function mirrorRoutes({ catalog, log }: RouteContext, services: ConsoleServices, status: SharedStatus): Route[] {
  const charts = new ActivityCharts(catalog, services.sql);

  function mirrorOf({ params }: Call): ControlledMirror {
    const mirror = services.mirrors().find(({ name }) => name === params.mirror);
    if (mirror) return mirror;
    throw new LakeError("not-found", `There is no mirror ${params.mirror}.`, { fix: `GET ${PATH} lists them.` });
  }

  const route = (method: Route["method"], path: string, handle: (call: Call) => Promise<Answer>): Route => {
    const access = method === "GET" ? "read" : "admin";
    return {
      method,
      path: PATH + path,
      access,
      async handle(call) {
        demand(call.caller, access, []);
        return handle(call);
      },
    };
  };

  const order = (verb: string, carryOut: (mirror: ControlledMirror, call: Call) => Promise<void>): Route =>
    route("POST", `/{mirror}/${verb}`, async (call) => {
      const [mirror, caller] = [mirrorOf(call), call.caller.name];
      await carryOut(mirror, call);
      status.expire();
      log.info({ mirror: mirror.name, caller }, `The mirror was told to ${verb} by ${caller}.`);
      return NO_CONTENT;
    });

  return [
    route("GET", "", async () => {
      const { mirrors, isComplete } = await status.read();
      if (!isComplete && mirrors.length === 0)
        throw new HttpError(503, "ServiceUnavailableException", "The mirrors' state cannot be read from the catalog.");
      const queries = new Set(services.mirrors().flatMap(({ name, hasSlot }) => (hasSlot ? [] : [name])));
      const described = mirrors.map((mirror) => describeMirror(catalog, mirror, queries.has(mirror.name)));
      return ok({ mirrors: await Promise.all(described) });
    }),
    route("GET", "/{mirror}/activity", async (call) =>
      ok(await charts.of(mirrorOf(call).name, readSpan(queryText(call, "span") ?? "1h", "The query's span"))),
    ),
    order("pause", (mirror) => mirror.pause(AbortSignal.timeout(ORDER_PATIENCE_MS))),
    order("resume", (mirror) => mirror.resume()),
    order("resync", (mirror, call) => resync(catalog, mirror, call)),
  ];
}
