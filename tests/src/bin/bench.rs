//! `cargo xtask bench [PART...]`.

use soloist_tests::bench;

fn main() {
    let chosen: Vec<_> = std::env::args().skip(1).collect();
    let parts: [(&str, fn()); 5] = [
        ("handover", bench::handover),
        ("frozen", bench::frozen),
        ("supervise", bench::supervise),
        ("scale", bench::scale),
        ("calls", bench::calls),
    ];
    parts
        .iter()
        .filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|chosen| chosen == name))
        .for_each(|(_, part)| part());
}
