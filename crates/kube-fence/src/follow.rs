use std::fmt::Debug;
use std::time::Duration;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use tokio::time::{sleep, timeout};

use crate::Error;
use crate::error::TIME_LIMIT;

const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// How long a watch may be silent before it is renewed, in case its connection has died.
const SECONDS_A_WATCH: u32 = 60;

/// What has happened to the objects that are followed.
#[derive(Debug)]
pub enum News<T> {
    /// These are all that there are. It comes first, and again after any trouble.
    All(Vec<T>),
    /// This one is new or has changed.
    Changed(T),
    /// This one has been deleted, or no longer matches.
    Gone(T),
    /// They cannot be followed for now.
    Trouble(Error),
}

/// Follows the objects that match a label selector, for ever. Only their `digest` is kept.
pub fn follow<K, T>(api: Api<K>, selector: &str, digest: fn(K) -> T) -> BoxStream<'static, News<T>>
where
    K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
    T: Send + 'static,
{
    let mut config = watcher::Config::default().timeout(SECONDS_A_WATCH).page_size(200);
    config.label_selector = Some(selector.to_owned()).filter(|selector| !selector.is_empty());
    let open = move || watcher(api.clone(), config.clone()).map_err(plain).boxed();
    let state = (open, None, Duration::ZERO);
    stream::unfold(state, move |(open, events, pause): (_, Option<Events<K>>, _)| async move {
        let (mut events, news) = match events {
            Some(mut events) => {
                let news = change(&mut events, digest).await;
                (Some(events), news)
            }
            None => {
                sleep(pause).await;
                let mut events = open();
                let news = list(&mut events, digest).await.map(News::All);
                (Some(events), news)
            }
        };
        // The watcher would resume by itself, but would not say that it had.
        events.take_if(|_| news.is_err());
        let pause = match &news {
            Err(_) => (pause * 2).clamp(Duration::from_millis(100), LONGEST_PAUSE),
            Ok(News::All(_)) => pause,
            Ok(_) => Duration::ZERO,
        };
        Some((news.unwrap_or_else(News::Trouble), (open, events, pause)))
    })
    // An old version that has been compacted away needs only the new list.
    .filter(|news| {
        std::future::ready(!matches!(news, News::Trouble(Error::Refused { code: 410, .. })))
    })
    .boxed()
}

type Events<K> = BoxStream<'static, Result<Event<K>, Error>>;

async fn list<K, T>(events: &mut Events<K>, digest: fn(K) -> T) -> Result<Vec<T>, Error> {
    let mut all = Vec::new();
    loop {
        match timeout(TIME_LIMIT, events.try_next()).await.map_err(|_| Error::too_slow())?? {
            Some(Event::InitApply(object)) => all.push(digest(object)),
            Some(Event::InitDone) => return Ok(all),
            Some(_) => {}
            None => return Err(Error::too_slow()),
        }
    }
}

async fn change<K, T>(events: &mut Events<K>, digest: fn(K) -> T) -> Result<News<T>, Error> {
    match events.try_next().await? {
        Some(Event::Apply(object)) => Ok(News::Changed(digest(object))),
        Some(Event::Delete(object)) => Ok(News::Gone(digest(object))),
        _ => list(events, digest).await.map(News::All),
    }
}

fn plain(error: watcher::Error) -> Error {
    match error {
        watcher::Error::InitialListFailed(error)
        | watcher::Error::WatchStartFailed(error)
        | watcher::Error::WatchFailed(error) => error.into(),
        watcher::Error::WatchError(status) => kube::Error::Api(status).into(),
        other => Error::Unreachable(other.to_string()),
    }
}
