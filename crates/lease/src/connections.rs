use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::{Semaphore, oneshot};

use crate::{BootTime, Key, StoreError};

/// How many calls, attempts to connect, and idle connections a lane may have, each.
const LANE_WIDTH: usize = 4;
const TIME_TO_CONNECT: Duration = Duration::from_secs(20);

type Connect<C> = dyn Fn() -> BoxFuture<'static, Result<C, StoreError>> + Send + Sync;

/// The connections of a store that is reached over a network, made when they are needed.
///
/// The lease has connections of its own, so that no other work delays it. A connection whose call
/// failed or timed out is dropped, so a black hole costs one call.
pub struct Connections<C> {
    connect: Box<Connect<C>>,
    lease: Arc<Lane<C>>,
    others: Arc<Lane<C>>,
}

struct Lane<C> {
    idle: Mutex<Vec<C>>,
    calls: Semaphore,
    attempts: Mutex<Vec<tokio::task::AbortHandle>>,
}

impl<C: Send + 'static> Connections<C> {
    /// Connections that `connect` makes.
    pub fn new<Connecting>(connect: impl Fn() -> Connecting + Send + Sync + 'static) -> Self
    where
        Connecting: Future<Output = Result<C, StoreError>> + Send + 'static,
    {
        let lane = || {
            Arc::new(Lane {
                idle: Mutex::default(),
                calls: Semaphore::new(LANE_WIDTH),
                attempts: Mutex::default(),
            })
        };
        Self { connect: Box::new(move || connect().boxed()), lease: lane(), others: lane() }
    }

    /// Lends `call` a connection until `by`, for work on `key`, or else on many records.
    /// It hands the connection back with its result.
    pub async fn call<T, Call>(
        &self,
        key: Option<&Key>,
        by: BootTime,
        call: impl FnOnce(C) -> Call,
    ) -> Result<T, StoreError>
    where
        Call: Future<Output = Result<(C, T), StoreError>>,
    {
        let lane = if key.is_some_and(Key::is_lease) { &self.lease } else { &self.others };
        let call = async {
            let _turn = lane.calls.acquire().await;
            let idle = locked(&lane.idle).pop();
            let connection = match idle {
                Some(connection) => connection,
                None => self.connect_for(lane).await?,
            };
            let (connection, outcome) = call(connection).await?;
            lane.keep(connection);
            Ok(outcome)
        };
        by.bound(call).await.unwrap_or_else(|| Err(StoreError::timed_out()))
    }

    /// Connecting may take longer than any one call has. So the attempt goes on, for a later call,
    /// while that call makes its own in case this one hangs.
    async fn connect_for(&self, lane: &Arc<Lane<C>>) -> Result<C, StoreError> {
        let (report, outcome) = oneshot::channel();
        let (connecting, keeper) = ((self.connect)(), lane.clone());
        let attempt = tokio::spawn(async move {
            if let Some(outcome) = (BootTime::now() + TIME_TO_CONNECT).bound(connecting).await
                && let Err(Ok(connection)) = report.send(outcome)
            {
                keeper.keep(connection);
            }
        });
        {
            let mut attempts = locked(&lane.attempts);
            attempts.retain(|attempt| !attempt.is_finished());
            // The oldest has the best chance on a slow network, and the newest after an outage.
            if attempts.len() == LANE_WIDTH {
                attempts.remove(1).abort();
            }
            attempts.push(attempt.abort_handle());
        }
        outcome.await.unwrap_or_else(|_| Err(StoreError::timed_out()))
    }
}

impl<C> Lane<C> {
    fn keep(&self, connection: C) {
        let mut idle = locked(&self.idle);
        if idle.len() < LANE_WIDTH {
            idle.push(connection);
        }
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use std::future::pending;
    use std::sync::atomic::{AtomicU32, Ordering};

    use super::*;

    #[tokio::test]
    async fn a_late_connection_serves_the_next_call_and_a_hung_one_no_other() {
        let (made, network) = (AtomicU32::new(0), Arc::new(Semaphore::new(0)));
        let gate = network.clone();
        let connections = Connections::new(move || {
            let (number, gate) = (made.fetch_add(1, Ordering::SeqCst), gate.clone());
            async move { Ok(gate.acquire().await.map(|_| number).unwrap()) }
        });
        let (lease, later) = (Key::lease(), BootTime::now() + Duration::from_secs(60));
        let which =
            async |key, by| connections.call(key, by, async |number| Ok((number, number))).await;

        assert_eq!(which(Some(&lease), BootTime::now()).await, Err(StoreError::timed_out()));
        network.add_permits(1);
        tokio::task::yield_now().await;
        assert_eq!(which(Some(&lease), later).await, Ok(0));
        assert_eq!(which(None, later).await, Ok(1));
        assert!(
            connections.call::<(), _>(Some(&lease), BootTime::now(), |_| pending()).await.is_err()
        );
        assert_eq!(which(Some(&lease), later).await, Ok(2));
    }
}
