-- Makes a Postgres database look like Db2 to the connector: the parts of Db2's catalog that it reads,
-- and SQL Replication's control tables. Where Db2 has FOR BIT DATA, these have bytea.

CREATE SCHEMA sysibm;
CREATE SCHEMA syscat;
CREATE SCHEMA "ASN";

-- CURRENT_TIMEZONE is a register in Db2, and no keyword in Postgres.
CREATE VIEW sysibm.sysdummy1 AS
SELECT (zone / 3600 * 10000 + zone / 60 % 60 * 100)::numeric(6) AS current_timezone
FROM (SELECT extract(timezone FROM now())::int AS zone) AS here;

-- The two times need only change when Db2's would.
CREATE VIEW syscat.tables AS
SELECT nspname::varchar(128) AS tabschema,
       (CASE nspname WHEN 'ASN' THEN upper(relname) ELSE relname END)::varchar(128) AS tabname,
       (CASE WHEN relhastriggers AND EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid)
             THEN 'Y' ELSE 'N' END)::char(1) AS datacapture,
       timestamp '2001-01-01' + c.oid::bigint * interval '1 s' AS create_time,
       timestamp '2001-01-01' + interval '1 s' * (
           SELECT max(xmin::text::bigint) FROM pg_attribute WHERE attrelid = c.oid) AS alter_time
FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = relnamespace
WHERE relkind = 'r' AND nspname = upper(nspname);

GRANT USAGE ON SCHEMA sysibm, syscat, "ASN" TO PUBLIC;
GRANT SELECT ON sysibm.sysdummy1, syscat.tables TO PUBLIC;
-- Db2 lets a reader lock a table, for which Postgres wants more.
ALTER DEFAULT PRIVILEGES GRANT TRUNCATE ON TABLES TO PUBLIC;

CREATE TABLE "ASN".ibmsnap_register (
    source_owner varchar(128) NOT NULL,
    source_table varchar(128) NOT NULL,
    source_view_qual smallint NOT NULL,
    global_record char(1) NOT NULL,
    source_structure smallint NOT NULL,
    source_condensed char(1) NOT NULL,
    source_complete char(1) NOT NULL,
    cd_owner varchar(128),
    cd_table varchar(128),
    phys_change_owner varchar(128),
    phys_change_table varchar(128),
    cd_old_synchpoint bytea,
    cd_new_synchpoint bytea,
    disable_refresh smallint NOT NULL,
    synchpoint bytea,
    synchtime timestamp,
    arch_level char(4) NOT NULL,
    before_img_prefix varchar(4),
    conflict_level char(1),
    chg_upd_to_del_ins char(1),
    chgonly char(1),
    recapture char(1),
    option_flags char(4) NOT NULL,
    stop_on_error char(1) DEFAULT 'Y',
    state char(1) DEFAULT 'I',
    state_info char(8),
    UNIQUE (source_owner, source_table, source_view_qual)
);

CREATE TABLE "ASN".ibmsnap_pruncntl (
    target_server char(18) NOT NULL,
    target_owner varchar(128) NOT NULL,
    target_table varchar(128) NOT NULL,
    synchtime timestamp,
    synchpoint bytea,
    source_owner varchar(128) NOT NULL,
    source_table varchar(128) NOT NULL,
    source_view_qual smallint NOT NULL,
    apply_qual char(18) NOT NULL,
    set_name char(18) NOT NULL,
    cntl_server char(18) NOT NULL,
    target_structure smallint NOT NULL,
    cntl_alias char(8),
    phys_change_owner varchar(128),
    phys_change_table varchar(128),
    map_id varchar(10) NOT NULL UNIQUE,
    UNIQUE (source_owner, source_table, source_view_qual, apply_qual, set_name, target_server,
            target_table, target_owner)
);

CREATE TABLE "ASN".ibmsnap_prune_set (
    target_server char(18) NOT NULL,
    apply_qual char(18) NOT NULL,
    set_name char(18) NOT NULL,
    synchtime timestamp,
    synchpoint bytea NOT NULL,
    UNIQUE (target_server, apply_qual, set_name)
);

CREATE TABLE "ASN".ibmsnap_prune_lock (dummy char(1));

CREATE TABLE "ASN".ibmsnap_signal (
    signal_time timestamp NOT NULL DEFAULT localtimestamp,
    signal_type varchar(30) NOT NULL,
    signal_subtype varchar(30),
    signal_input_in varchar(500),
    signal_state char(1) NOT NULL,
    signal_lsn bytea
);

CREATE TABLE "ASN".ibmsnap_uow (
    ibmsnap_uowid bytea NOT NULL,
    ibmsnap_commitseq bytea NOT NULL,
    ibmsnap_logmarker timestamp NOT NULL,
    UNIQUE (ibmsnap_commitseq, ibmsnap_logmarker)
);

CREATE TABLE "ASN".ibmsnap_capparms (commit_interval int, sleep_interval smallint);
INSERT INTO "ASN".ibmsnap_capparms VALUES (30, 5);
