//! `cargo xtask soak [MINUTES]`.

fn main() {
    let minutes = std::env::args().nth(1).and_then(|minutes| minutes.parse().ok()).unwrap_or(20);
    soloist_tests::soak(std::time::Duration::from_mins(minutes));
}
