CREATE TYPE mood AS ENUM ('sad', 'fine');
CREATE DOMAIN positive AS int CHECK (VALUE > 0);

CREATE TABLE things (
  id int PRIMARY KEY, flag bool, small int2, n int, big int8, object oid, single float4, wide float8,
  price numeric(9, 2), total numeric(18, 4), huge numeric(38, 10), free numeric,
  day date, stamp timestamp, instant timestamptz, token uuid, bytes bytea,
  label text, padded char(4), doc jsonb, clock time, span interval, address inet, feeling mood, amount positive,
  numbers int[], words text[], prices numeric(6, 2)[], instants timestamptz[], body text
);
ALTER TABLE things ALTER body SET STORAGE EXTERNAL;

-- Ordinary rows from g, then the ends of each type's range, then a row of NULLs.
CREATE PROCEDURE add_things(first int) LANGUAGE sql AS $$
  INSERT INTO things
  SELECT g, g % 2 = 0, g, g * 3, g * 10000000000, g::oid, g / 8.0, g / 7.0,
         g / 4.0, g * -1.0001, g * 1e20 + 1e-10, round(g / 3.0, 18),
         date '2020-01-01' + g, timestamp '2020-01-01' + g * interval '1 h 1 us',
         timestamptz '2020-01-01 +02' + g * interval '1 day 1 us', md5(g::text)::uuid, int4send(g),
         'thing ' || g, 'ab', jsonb_build_object('g', g), time '00:00' + g * interval '1 s', g * interval '1 day 2 s',
         inet '10.0.0.0' + g, 'fine', g,
         ARRAY[g, NULL], ARRAY['a,b', NULL, ''], ARRAY[g / 4.0], ARRAY[timestamptz '2020-01-01 +00'],
         CASE WHEN g % 10 = 0 THEN repeat(md5(g::text), 200) END
  FROM generate_series(first, first + 96) g;

  INSERT INTO things VALUES
    (first + 97, false, -32768, -2147483648, -9223372036854775808, 0, '-Infinity', 'NaN',
     -9999999.99, -99999999999999.9999, -9999999999999999999999999999.9999999999, -0.000000000000000001,
     '1500-02-28', '1969-12-31 23:59:59.999999', '1900-01-01 00:00:00+00', '00000000-0000-0000-0000-000000000000', '',
     '', '', 'null', '24:00', '-1 year', '::1', 'sad', 1, '{}', '{}', '{}', '{}', ''),
    (first + 98, true, 32767, 2147483647, 9223372036854775807, 4294967295, 3.4e38, 1.7e308,
     9999999.99, 99999999999999.9999, 9999999999999999999999999999.9999999999, 99999999999999999999,
     '9999-12-31', '9999-12-30 23:59:59.999999', '9999-12-30 23:59:59+00', 'ffffffff-ffff-ffff-ffff-ffffffffffff', '\x00ff',
     E'żółw 🐢 "quoted"\n', 'éééé', '[1.50]', '23:59:59.999999', '1 us', '10.0.0.0/8', 'sad', 2147483647,
     '{NULL}', '{NULL,"NULL"}', '{-9999.99,NULL}', '{NULL}', 'short');

  INSERT INTO things (id) VALUES (first + 99);
$$;

CREATE TABLE visits (page text, seconds int);
CREATE TABLE nothing (id int PRIMARY KEY, note text);

CALL add_things(1);
INSERT INTO visits SELECT 'page ' || g % 3, g % 2 FROM generate_series(1, 30) g;
