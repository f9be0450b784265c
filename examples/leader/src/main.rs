//! Counts seconds while it leads. Run `cargo run -p leader-example` in two terminals, and press
//! Ctrl-C in the one that counts.

#![allow(clippy::print_stdout, reason = "it is a program")]

use std::sync::Arc;
use std::time::Duration;

use soloist_leader::{BoxError, CancellationToken, LeaderElector, LeaderRunner, Term};
use soloist_lease::Group;
use soloist_lease_file::FileStore;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let store =
        FileStore::open(std::env::temp_dir().join("leader-example"), &Group::new("counter")?)?;
    let elector = LeaderElector::new(Arc::new(store), format!("pid-{}", std::process::id()))
        .lease_duration(Duration::from_secs(5))
        .abort_at_deadline(true);
    let runner = LeaderRunner::new(elector);

    let shutdown = CancellationToken::new();
    let _counter = runner.run_when_leader(shutdown.clone(), count, || async {
        println!("stopped");
        Ok(())
    })?;
    let on_ctrl_c = shutdown.clone();
    tokio::spawn(async move {
        let _ = tokio::signal::ctrl_c().await;
        on_ctrl_c.cancel();
    });

    println!("campaigning");
    Ok(runner.run(shutdown).await?)
}

/// The runner drops this future when the term ends.
async fn count(term: Term) -> Result<(), BoxError> {
    // Asked each time, as the process may just have woken from a pause.
    for second in (1..).take_while(|_| term.is_active()) {
        println!("{second}, with token {}", term.token());
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    Ok(())
}
