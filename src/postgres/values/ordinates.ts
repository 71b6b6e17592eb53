/** PostGIS writes an exponent outside of these. */
const [SMALL, LARGE] = [1e-8, 1e15];
/** Below this JavaScript, unlike PostGIS, turns to exponents. */
const SMALLEST_PLAIN = 1e-6;

/** A coordinate as ST_AsText prints it when it may have all its digits: the fewest that read back as the same double. */
export function ordinateText(value: number): string {
  const size = Math.abs(value);
  if (size === 0 || !Number.isFinite(size) || (size >= SMALLEST_PLAIN && size < LARGE)) return String(value);
  if (size <= SMALL || size >= LARGE) return value.toExponential();
  const [mantissa = "", power] = size.toExponential().split("e");
  return `${value < 0 ? "-" : ""}0.${"0".repeat(-Number(power) - 1)}${mantissa.replace(".", "")}`;
}
