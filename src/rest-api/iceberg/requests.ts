import type { Namespace, TableName } from "../../catalog/index.js";
import {
  parseJson,
  readNewSchema,
  readPartitionSpec,
  readProperties,
  readSortOrder,
  readTableRequirement,
  readTableUpdate,
  readViewRequirement,
  readViewUpdate,
  readViewVersion,
  shape,
} from "../../format/index.js";
import { badRequest } from "../errors.js";
import type { Call } from "../http/route.js";

const { boolean, int64, listOf, mapOf, object, text } = shape;

const UTF8 = new TextDecoder("utf-8", { fatal: true });

/** Any content type passes, since the site check is what keeps out other sites' forms. */
export function bodyOf<T>(call: Call, read: shape.Shape<T>): T {
  let json: string;
  try {
    json = UTF8.decode(call.body);
  } catch {
    throw badRequest("The body is not UTF-8 text.");
  }
  if (json === "") throw badRequest("The request needs a JSON body.");
  return read(parseJson(json, "The body"), "body");
}

const levels: shape.Shape<Namespace> = listOf(text);
const identifierMembers = object({ namespace: levels, name: text });

const identifier: shape.Shape<TableName> = (value, path) => {
  const { namespace, name } = identifierMembers(value, path);
  return { namespace, name };
};

export const createNamespace = object({ namespace: levels }, { properties: readProperties });
export const updateNamespace = object({}, { removals: listOf(text), updates: readProperties });
export const rename = object({ source: identifier, destination: identifier });
export const register = object({ name: text, "metadata-location": text }, { overwrite: boolean });

export const createTable = object(
  { name: text, schema: readNewSchema },
  {
    location: text,
    "partition-spec": readPartitionSpec,
    "write-order": readSortOrder,
    "stage-create": boolean,
    properties: readProperties,
  },
);

const tableChange = { requirements: listOf(readTableRequirement), updates: listOf(readTableUpdate) };
export const commitTable = object(tableChange, { identifier });
export const commitTransaction = object({ "table-changes": listOf(object({ ...tableChange, identifier })) });

export const createView = object(
  { name: text, schema: readNewSchema, "view-version": readViewVersion },
  { location: text, properties: readProperties },
);

export const commitView = object(
  { updates: listOf(readViewUpdate) },
  { identifier, requirements: listOf(readViewRequirement) },
);

export const reportMetrics = object(
  { "report-type": text, "table-name": text, "snapshot-id": int64, metrics: mapOf(object({})) },
  { metadata: readProperties },
);

/** A commit's body may name its target, which must then be the one that access was checked for. */
export function checkSameName(inPath: TableName, inBody: TableName | undefined): void {
  const levelsOf = ({ namespace, name }: TableName): string => JSON.stringify([...namespace, name]);
  if (inBody && levelsOf(inBody) !== levelsOf(inPath)) throw badRequest("body.identifier differs from the path.");
}
