import { typeName } from "../../src/format/index.js";
import type { TestMirror } from "../support/mirror.js";

/** A cast that gives NULL where it fails. The text of a whole number counts as an integer, whatever zeros it ends in. */
export const CAST_BACK = `CREATE FUNCTION cast_back(value anyelement, type text) RETURNS text LANGUAGE plpgsql AS $$
  DECLARE result text;
  BEGIN
    IF type IN ('int', 'int8') AND value::text ~ '^\\d+\\.0+$' THEN RETURN split_part(value::text, '.', 1)::int8; END IF;
    EXECUTE format('SELECT $1::%s::text', type) INTO result USING value;
    RETURN result;
  EXCEPTION WHEN data_exception THEN RETURN NULL;
  END $$`;

const SQL_TYPES = { long: "int8", double: "float8", string: "text" };

/** In each version of each table, every column that the source still has holds the source's values, in that version's type. */
export async function expectVersionsEqual(mirror: TestMirror): Promise<void> {
  for (const { schema, name } of await mirror.sourceTables()) {
    const { model } = (await mirror.findTable(`${schema}.${name}`))!;
    for (const { version, columns } of model.versions.slice(0, -1)) {
      const table = `${schema}.${name}_v${version}`;
      const { fields } = await mirror.read(table);
      const live = columns.flatMap(({ id }, at) => {
        const source = model.mirror!.columns.find(({ fieldId }) => fieldId === model.columns[id - 1].field.id);
        const type = SQL_TYPES[typeName(fields[at].type)] ?? typeName(fields[at].type);
        return source ? [{ name: fields[at].name, value: `public.cast_back(${source.name}, '${type}')::${type}` }] : [];
      });
      const query = `SELECT ${live.map((each) => `${each.value} AS ${each.name}`)} FROM ${schema}.${name}`;
      await mirror.expectColumns(
        table,
        live.map((each) => each.name),
        query,
      );
    }
  }
}
