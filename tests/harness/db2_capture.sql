-- A log that triggers write, and a Capture program that reads it. See db2_capture.py.

CREATE SCHEMA capture;
CREATE SEQUENCE capture.lsn;
CREATE TABLE capture.log (
    lsn bigint DEFAULT nextval('capture.lsn'),
    xid xid8 DEFAULT pg_current_xact_id(),
    owner text, name text, operation text, before jsonb, after jsonb
);
CREATE TABLE capture.commits (xid xid8 PRIMARY KEY, lsn bigint, at timestamp);

-- The high bit is set, so that a reader that takes the bytes for signed gets them wrong.
CREATE FUNCTION capture.sequence(lsn bigint) RETURNS bytea LANGUAGE sql STABLE RETURN
    decode(lpad('80' || lpad(to_hex(lsn), 12, '0'), 2 * current_setting('capture.width')::int, '0'), 'hex');

-- DATA CAPTURE CHANGES is a trigger that calls this.
CREATE FUNCTION capture.write() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS $$ BEGIN
    INSERT INTO capture.log (owner, name, operation, before, after)
    VALUES (tg_table_schema, tg_table_name, left(tg_op, 1), to_jsonb(old), to_jsonb(new));
    RETURN NULL;
END $$;

CREATE TRIGGER capture AFTER INSERT ON "ASN".ibmsnap_signal
FOR EACH ROW EXECUTE FUNCTION capture.write();

-- The lock is held until the commit is visible, so commits are numbered in their true order.
CREATE FUNCTION capture.commit() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS $$ BEGIN
    PERFORM pg_advisory_xact_lock(1);
    INSERT INTO capture.commits VALUES (new.xid, nextval('capture.lsn'), clock_timestamp())
    ON CONFLICT DO NOTHING;
    RETURN NULL;
END $$;

CREATE CONSTRAINT TRIGGER commit AFTER INSERT ON capture.log INITIALLY DEFERRED
FOR EACH ROW EXECUTE FUNCTION capture.commit();

CREATE VIEW capture.committed AS
SELECT commits.lsn AS commit, log.* FROM capture.log JOIN capture.commits USING (xid);

-- Writes the CD rows of one registration, for the commits up to `bound`.
CREATE FUNCTION capture.copy(source "ASN".ibmsnap_register, bound bigint) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    cd text := format('%I.%I', source.cd_owner, source.cd_table);
    -- A large object, which here is text, gets a flag in place of its value.
    flags jsonb := (
        SELECT coalesce(jsonb_object_agg(attname, 'U'), '{}') FROM pg_attribute
        WHERE attrelid = format('%I.%I', source.source_owner, source.source_table)::regclass
          AND atttypid = 'text'::regtype);
BEGIN
    EXECUTE format($insert$
        INSERT INTO %1$s SELECT cd.*
        FROM capture.committed,
        LATERAL (SELECT operation = 'U' AND $2 AS split) AS how,
        LATERAL (
            SELECT operation, 0, before, coalesce(after, before) WHERE NOT split
            UNION ALL SELECT 'D', 0, before, before WHERE split
            UNION ALL SELECT 'I', 1, NULL, after WHERE split
        ) AS change (op, half, old_row, new_row),
        jsonb_populate_record(NULL::%1$s,
            (SELECT coalesce(jsonb_object_agg($3 || key, value), '{}')
             FROM jsonb_each(old_row) WHERE $3 IS NOT NULL)
            || new_row || $4 || jsonb_build_object(
                'ibmsnap_commitseq', capture.sequence(commit),
                'ibmsnap_intentseq', capture.sequence(2 * lsn + half),
                'ibmsnap_operation', op)) AS cd
        WHERE commit <= $1 AND owner = $5 AND name = $6
    $insert$, cd)
    USING bound, source.chg_upd_to_del_ins = 'Y', source.before_img_prefix, flags,
          source.source_owner, source.source_table;
    UPDATE "ASN".ibmsnap_register SET cd_new_synchpoint = capture.sequence(bound)
    WHERE (source_owner, source_table) = (source.source_owner, source.source_table);
END $$;

CREATE FUNCTION capture.obey(signal "ASN".ibmsnap_signal, here bytea) RETURNS void
LANGUAGE plpgsql AS $$ BEGIN
    IF signal.signal_subtype = 'CAPSTART' THEN
        UPDATE "ASN".ibmsnap_register AS r
        SET state = 'A', cd_old_synchpoint = here, cd_new_synchpoint = here
        FROM "ASN".ibmsnap_pruncntl AS p
        WHERE map_id = signal.signal_input_in AND state = 'I'
          AND (p.source_owner, p.source_table) = (r.source_owner, r.source_table);
        UPDATE "ASN".ibmsnap_pruncntl SET synchpoint = here WHERE map_id = signal.signal_input_in;
    ELSIF signal.signal_subtype = 'CAPSTOP' THEN
        UPDATE "ASN".ibmsnap_register
        SET state = 'I', cd_old_synchpoint = NULL, cd_new_synchpoint = NULL
        WHERE source_owner || '.' || source_table = signal.signal_input_in;
    END IF;
    UPDATE "ASN".ibmsnap_signal
    SET signal_lsn = here, signal_state = CASE signal_type WHEN 'USER' THEN 'R' ELSE 'C' END
    WHERE (signal_time, signal_input_in) = (signal.signal_time, signal.signal_input_in);
END $$;

-- One commit of Capture: the log up to its end, with each signal taking effect at its place.
CREATE FUNCTION capture.step() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    log_end bigint;
    stop record;
BEGIN
    PERFORM pg_advisory_xact_lock(2), pg_advisory_lock(1);
    log_end := nextval('capture.lsn');
    PERFORM pg_advisory_unlock(1);
    FOR stop IN
        SELECT commit, after AS signal FROM capture.committed WHERE owner = 'ASN' AND commit < log_end
        UNION ALL SELECT log_end, NULL ORDER BY 1
    LOOP
        PERFORM capture.copy(r, stop.commit) FROM "ASN".ibmsnap_register AS r
        WHERE state = 'A' AND (source_owner, source_table) IN (
            SELECT owner, name FROM capture.committed WHERE commit <= stop.commit);
        DELETE FROM capture.log WHERE xid IN (SELECT xid FROM capture.commits WHERE lsn <= stop.commit);
        IF stop.signal IS NOT NULL THEN
            PERFORM capture.obey(
                jsonb_populate_record(NULL::"ASN".ibmsnap_signal, stop.signal),
                capture.sequence(stop.commit));
        END IF;
    END LOOP;
    WITH done AS (DELETE FROM capture.commits WHERE lsn < log_end RETURNING *)
    INSERT INTO "ASN".ibmsnap_uow
    SELECT capture.sequence(xid::text::bigint), capture.sequence(lsn), at FROM done;

    INSERT INTO "ASN".ibmsnap_register (
        source_owner, source_table, source_view_qual, global_record, source_structure,
        source_condensed, source_complete, disable_refresh, arch_level, option_flags,
        synchpoint, synchtime)
    VALUES ('', '', 0, 'Y', 0, 'N', 'N', 1, '0801', 'NNNN', capture.sequence(log_end), clock_timestamp())
    ON CONFLICT (source_owner, source_table, source_view_qual)
    DO UPDATE SET synchpoint = excluded.synchpoint, synchtime = excluded.synchtime;
END $$;

-- Deletes what every subscriber has read; or, at the retention limit, all, and leaves a trace.
CREATE FUNCTION capture.prune(at_retention_limit boolean) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    source "ASN".ibmsnap_register;
    point bytea;
BEGIN
    PERFORM pg_advisory_xact_lock(2);
    IF at_retention_limit THEN
        LOCK TABLE "ASN".ibmsnap_prune_lock IN EXCLUSIVE MODE;
    END IF;
    FOR source IN SELECT * FROM "ASN".ibmsnap_register WHERE state = 'A' LOOP
        IF at_retention_limit THEN
            point := source.cd_new_synchpoint;
            UPDATE "ASN".ibmsnap_register SET cd_old_synchpoint = point
            WHERE (cd_owner, cd_table) = (source.cd_owner, source.cd_table);
        ELSE
            SELECT s.synchpoint INTO point FROM "ASN".ibmsnap_prune_set AS s
            JOIN "ASN".ibmsnap_pruncntl USING (target_server, apply_qual, set_name)
            WHERE (source_owner, source_table) = (source.source_owner, source.source_table)
            ORDER BY 1 LIMIT 1;
        END IF;
        EXECUTE format('DELETE FROM %I.%I WHERE ibmsnap_commitseq <= $1', source.cd_owner, source.cd_table)
        USING point;
    END LOOP;
END $$;

CREATE FUNCTION capture.cold_start() RETURNS void LANGUAGE sql AS $$
    SELECT capture.prune(true);
    DELETE FROM "ASN".ibmsnap_uow;
    UPDATE "ASN".ibmsnap_pruncntl SET synchpoint = NULL, synchtime = NULL;
    UPDATE "ASN".ibmsnap_register SET state = 'I', cd_old_synchpoint = NULL, cd_new_synchpoint = NULL
    WHERE global_record = 'N';
$$;
