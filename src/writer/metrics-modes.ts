import {
  type DataFile,
  type FieldMetrics,
  leafTypes,
  metricsModes,
  type Properties,
  type Schema,
} from "../format/index.js";
import { shortenBounds } from "../parquet/index.js";

/** The files with no more in their metrics than the table's `write.metadata.metrics.*` allow. */
export function withAllowedMetrics(files: DataFile[], properties: Properties, schema: Schema): DataFile[] {
  const modes = metricsModes(properties, schema);
  if (!modes) return files;
  const types = leafTypes(schema);
  const allowed = (metrics: FieldMetrics): FieldMetrics[] => {
    const [mode, type] = [modes.get(metrics.fieldId), types.get(metrics.fieldId)];
    if (mode === "none") return [];
    if (typeof mode === "number" && type) return [{ ...metrics, ...shortenBounds(type, metrics, mode) }];
    return [{ ...metrics, lower: undefined, upper: undefined }];
  };
  return files.map((file) => ({ ...file, metrics: file.metrics.flatMap(allowed) }));
}
