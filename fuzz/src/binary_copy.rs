#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    tabletide_postgres::fuzzing::binary_copy(input);
});
