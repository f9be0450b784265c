//! `cargo xtask bench [PART...]`.

use soloist_tests::bench;

fn main() {
    let chosen: Vec<_> = std::env::args().skip(1).collect();
    let parts: [(&str, fn()); 9] = [
        ("handover", bench::handover),
        ("stores", bench::stores),
        ("lost-host", bench::lost_host),
        ("cron", bench::cron),
        ("frozen", bench::frozen),
        ("supervise", bench::supervise),
        ("scale", bench::scale),
        ("calls", bench::calls),
        ("address", bench::address),
    ];
    parts
        .iter()
        .filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|chosen| chosen == name))
        .for_each(|(_, part)| part());
    // Only on request, as it needs two more builds.
    if chosen.iter().any(|chosen| chosen == "release") {
        bench::release();
    }
}
