-- Evaluates an expression for each row of the cursor lake_given, and goes on past the rows that it fails on. The cursor
-- lake_results then has the texts, and the SQLSTATE of each failure. An anonymous block needs no right to write.
#variable_conflict use_column
DECLARE
  given refcursor := 'lake_given';
  results refcursor := 'lake_results';
  lake_row record;
  result text;
  texts text[] := '{}';
  states text[] := '{}';
  place int := 0;
BEGIN
  LOOP
    FETCH given INTO lake_row;
    EXIT WHEN NOT FOUND;
    place := place + 1;
    BEGIN
      result := (:expression);
      states[place] := NULL;
    EXCEPTION WHEN OTHERS OR assert_failure THEN
      -- Locks, resources and shutdowns have nothing to do with the row.
      IF pg_catalog.left(SQLSTATE, 2) IN ('08', '40', '53', '57', '58') OR SQLSTATE = '55P03' THEN
        RAISE;
      END IF;
      result := NULL;
      states[place] := SQLSTATE;
    END;
    texts[place] := result;
  END LOOP;
  OPEN results FOR SELECT pg_catalog.array_send(texts) AS texts, states;
END
