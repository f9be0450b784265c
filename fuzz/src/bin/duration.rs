//! A duration that is read is written so that it reads the same.

#![no_main]

use soloist_workload::Period;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(period) = text.parse::<Period>() {
        assert_eq!(period.to_string().parse::<Period>().ok(), Some(period));
    }
});
