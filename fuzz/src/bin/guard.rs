//! No bytes on the guard's sockets panic either side.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| soloist_guard::decode_everything(bytes));
