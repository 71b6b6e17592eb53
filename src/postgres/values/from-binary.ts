import { asDecimal, isList, type Type } from "../../format/index.js";
import type { SourceType } from "../shape.js";
import { appendInteger, copyBytes, type Decoder, EXACT, type Input } from "./decoder.js";
import { geometryFromBinary } from "./geometry.js";
import { binaryNumericText, decimalFromBinary } from "./numbers.js";
import { dateFromBinary, lateTimestampText, timestampFromBinary } from "./times.js";
import { OID } from "./type-mapping.js";
import { vectorFromBinary } from "./vectors.js";

export interface BinaryFormat {
  readonly decode: Decoder;
  /** The length of every value, or 0 where it varies. */
  readonly width: number;
  /** For the record of a value that could not be held. */
  readonly print?: (input: Input, start: number, end: number) => string;
}

const boolean: Decoder = ({ bytes }, start, _end, out) => {
  const at = out.slot();
  out.bytes[at] = bytes[start] === 0 ? 0 : 1;
  return EXACT;
};

const smallint: Decoder = ({ view }, start, _end, out) => {
  const at = out.slot();
  out.view.setInt32(at, view.getInt16(start), true);
  return EXACT;
};

const swapFour: Decoder = ({ view }, start, _end, out) => {
  const at = out.slot();
  out.view.setInt32(at, view.getInt32(start), true);
  return EXACT;
};

const swapEight: Decoder = ({ view }, start, _end, out) => {
  const at = out.slot();
  out.view.setInt32(at, view.getInt32(start + 4), true);
  out.view.setInt32(at + 4, view.getInt32(start), true);
  return EXACT;
};

const unsigned: Decoder = ({ view }, start, _end, out) => {
  appendInteger(out, view.getUint32(start));
  return EXACT;
};

const uuid: Decoder = ({ view }, start, _end, out) => {
  const at = out.slot();
  for (let i = 0; i < 16; i += 4) out.view.setInt32(at + i, view.getInt32(start + i, true), true);
  return EXACT;
};

/** Its text, after one byte of version. */
const jsonb: Decoder = (input, start, end, out) => copyBytes(input, Math.min(end, start + 1), end, out);

function timestamp(zoned: boolean): BinaryFormat {
  return { decode: timestampFromBinary, width: 8, print: (input, start) => lateTimestampText(input, start, zoned) };
}

function geometry(source: SourceType): BinaryFormat {
  const print = ({ bytes }: Input, start: number, end: number): string =>
    bytes.toString("hex", start, end).toUpperCase();
  return { decode: geometryFromBinary(source), width: 0, print };
}

const asIs: BinaryFormat = { decode: copyBytes, width: 0 };
const FORMATS = new Map<string, BinaryFormat>([
  [`${OID.bool} boolean`, { decode: boolean, width: 1 }],
  [`${OID.int2} int`, { decode: smallint, width: 2 }],
  [`${OID.int4} int`, { decode: swapFour, width: 4 }],
  [`${OID.int8} long`, { decode: swapEight, width: 8 }],
  [`${OID.oid} long`, { decode: unsigned, width: 4 }],
  [`${OID.float4} float`, { decode: swapFour, width: 4 }],
  [`${OID.float8} double`, { decode: swapEight, width: 8 }],
  [`${OID.date} date`, { decode: dateFromBinary, width: 4 }],
  [`${OID.timestamp} timestamp`, timestamp(false)],
  [`${OID.timestamptz} timestamptz`, timestamp(true)],
  [`${OID.uuid} uuid`, { decode: uuid, width: 16 }],
  [`${OID.bytea} binary`, asIs],
  [`${OID.jsonb} string`, { decode: jsonb, width: 0 }],
  ...[OID.text, OID.varchar, OID.bpchar, OID.name, OID.json].map((oid) => [`${oid} string`, asIs] as const),
]);

/** Undefined where Postgres has to print the value, and the text decoder reads it. */
export function binaryFormat(source: SourceType, type: Type): BinaryFormat | undefined {
  if (source.array) return undefined;
  if (source.extension === "geometry") return geometry(source);
  if (source.extension === "vector" && isList(type)) return { decode: vectorFromBinary, width: 0 };
  const decimal = source.baseOid === OID.numeric && asDecimal(type);
  if (decimal) return { decode: decimalFromBinary(decimal), width: 0, print: binaryNumericText };
  return FORMATS.get(`${source.baseOid} ${type}`);
}
