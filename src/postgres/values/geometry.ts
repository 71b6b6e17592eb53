import type { SourceType } from "../shape.js";
import { type Decoder, EXACT, inputOf, malformed, UNKNOWN_GEOMETRY } from "./decoder.js";

/** PostGIS writes an exponent outside of these. */
const [SMALL, LARGE] = [1e-8, 1e15];
/** Below this JavaScript, unlike PostGIS, turns to exponents. */
const SMALLEST_PLAIN = 1e-6;

/** A coordinate as ST_AsText prints it when it may have all its digits: the fewest that read back as the same double. */
function ordinateText(value: number): string {
  const size = Math.abs(value);
  if (size === 0 || !Number.isFinite(size) || (size >= SMALLEST_PLAIN && size < LARGE)) return String(value);
  if (size <= SMALL || size >= LARGE) return value.toExponential();
  const [mantissa = "", power] = size.toExponential().split("e");
  return `${value < 0 ? "-" : ""}0.${"0".repeat(-Number(power) - 1)}${mantissa.replace(".", "")}`;
}

const [POINT, LINE, POLYGON, TRIANGLE] = [1, 2, 3, 17];
const [HAS_Z, HAS_M, HAS_SRID] = [0x80000000, 0x40000000, 0x20000000];
/** PostGIS reads no deeper nesting either. */
const MOST_DEPTH = 200;
const GEOGRAPHY_SRID = 4326;

interface Kind {
  readonly name: string;
  readonly holds: "point" | "points" | "rings" | "members";
  /** The kind of member that is written without its name. */
  readonly implied?: number;
}

const KINDS = new Map<number, Kind>([
  [POINT, { name: "POINT", holds: "point" }],
  [LINE, { name: "LINESTRING", holds: "points" }],
  [POLYGON, { name: "POLYGON", holds: "rings" }],
  [4, { name: "MULTIPOINT", holds: "members", implied: POINT }],
  [5, { name: "MULTILINESTRING", holds: "members", implied: LINE }],
  [6, { name: "MULTIPOLYGON", holds: "members", implied: POLYGON }],
  [7, { name: "GEOMETRYCOLLECTION", holds: "members" }],
  [8, { name: "CIRCULARSTRING", holds: "points" }],
  [9, { name: "COMPOUNDCURVE", holds: "members", implied: LINE }],
  [10, { name: "CURVEPOLYGON", holds: "members", implied: LINE }],
  [11, { name: "MULTICURVE", holds: "members", implied: LINE }],
  [12, { name: "MULTISURFACE", holds: "members", implied: POLYGON }],
  [15, { name: "POLYHEDRALSURFACE", holds: "members", implied: POLYGON }],
  [16, { name: "TIN", holds: "members", implied: TRIANGLE }],
  [TRIANGLE, { name: "TRIANGLE", holds: "rings" }],
]);

class UnknownGeometry extends Error {}

/** Reads one value in PostGIS's extended well-known binary. */
class GeometryReader {
  srid = 0;
  private littleEndian = true;

  constructor(
    private readonly view: DataView,
    private at: number,
    private readonly end: number,
  ) {}

  wellKnownText(): string {
    const text = this.geometry(0);
    if (this.at !== this.end) throw malformed("geometry");
    return text;
  }

  private geometry(depth: number, implied?: number): string {
    this.littleEndian = this.view.getUint8(this.take(1)) === 1;
    const header = this.count();
    const code = header & ~(HAS_Z | HAS_M | HAS_SRID);
    const kind = KINDS.get(code);
    if (!kind || depth > MOST_DEPTH) throw new UnknownGeometry();
    if (header & HAS_SRID) this.srid = this.count();
    const extra = (header & HAS_Z ? "Z" : "") + (header & HAS_M ? "M" : "");
    const body = this.body(kind, 2 + extra.length, depth);
    if (code === implied) return body;
    return extra ? `${kind.name} ${extra} ${body}` : `${kind.name}${body === "EMPTY" ? " " : ""}${body}`;
  }

  private body({ holds, implied }: Kind, dimensions: number, depth: number): string {
    if (holds === "members") return this.list(() => this.geometry(depth + 1, implied));
    if (holds === "points") return this.list(() => this.point(dimensions));
    if (holds === "rings") return this.list(() => this.list(() => this.point(dimensions)));
    const point = this.point(dimensions);
    // The binary form has no other way to say that a point is empty.
    return point.startsWith("NaN NaN") ? "EMPTY" : `(${point})`;
  }

  /** Every item takes bytes, which bounds the loop whatever the count says. */
  private list(item: () => string): string {
    const items: string[] = [];
    for (let left = this.count(); left > 0; left--) items.push(item());
    return items.length === 0 ? "EMPTY" : `(${items.join(",")})`;
  }

  private point(dimensions: number): string {
    let point = "";
    for (let i = 0; i < dimensions; i++) {
      const text = ordinateText(this.view.getFloat64(this.take(8), this.littleEndian));
      point += i === 0 ? text : ` ${text}`;
    }
    return point;
  }

  private count(): number {
    return this.view.getUint32(this.take(4), this.littleEndian);
  }

  private take(byteCount: number): number {
    if (this.at + byteCount > this.end) throw malformed("geometry");
    this.at += byteCount;
    return this.at - byteCount;
  }
}

/** The SRID that a column's type gives all its values, or those that name none. */
function impliedSrid({ baseModifier, sql }: SourceType): number {
  const declared = baseModifier < 0 ? 0 : (baseModifier >> 8) & 0xfffff;
  return declared || (/\bgeography\b/.test(sql) ? GEOGRAPHY_SRID : 0);
}

/** Gives WKT. An SRID that the column's type does not imply comes before it, as in PostGIS's EWKT. */
export function geometryFromBinary(source: SourceType): Decoder {
  const implied = impliedSrid(source);
  return ({ view }, start, end, out) => {
    const reader = new GeometryReader(view, start, end);
    try {
      const wkt = reader.wellKnownText();
      const text = Buffer.from(reader.srid === implied ? wkt : `SRID=${reader.srid};${wkt}`, "latin1");
      out.appendBytes(text, 0, text.length);
      return EXACT;
    } catch (error) {
      if (error instanceof UnknownGeometry) return UNKNOWN_GEOMETRY;
      throw error;
    }
  };
}

/** PostGIS prints a value as its binary form in hexadecimal. */
export function geometryFromText(source: SourceType): Decoder {
  const fromBinary = geometryFromBinary(source);
  return ({ bytes }, start, end, out) => {
    const binary = Buffer.from(bytes.toString("latin1", start, end), "hex");
    if (2 * binary.length !== end - start) throw malformed("geometry");
    return fromBinary(inputOf(binary), 0, binary.length, out);
  };
}
