#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    tabletide_mysql::fuzzing::binlog_rows(input);
});
