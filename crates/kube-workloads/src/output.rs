//! Reads the logs of a workload's Pods from Kubernetes, when somebody asks for them.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, SystemTime};

use futures::stream::{self, BoxStream, SelectAll};
use futures::{AsyncBufReadExt, AsyncReadExt, StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::jiff::Timestamp;
use kube::api::{ListParams, LogParams};
use kube::{Api, ResourceExt};
use soloist_kube_fence::{Error, GROUP_LABEL, call, label_value};
use soloist_kube_pod::MAIN;
use soloist_workload::{Output, OutputRequest};
use tokio::time::{Instant, sleep_until, timeout};

use crate::KubeWorkloads;
use crate::kind::selector;

const LOOK_FOR_PODS_EVERY: Duration = Duration::from_secs(1);
/// A log that is silent for this long is opened again, in case its node has gone.
const LONGEST_SILENCE: Duration = Duration::from_secs(30);
const LONGEST_LINE: u64 = 64 * 1024;
const MOST_PODS: usize = 20;

/// A line and its time, or the end of a Pod's log.
type Read = (String, Result<Option<(SystemTime, Vec<u8>)>, Error>);

struct Reader {
    pods: Api<Pod>,
    selector: String,
    request: OutputRequest,
    names_pods: bool,
    logs: SelectAll<BoxStream<'static, Read>>,
    open: HashSet<String>,
    /// How far each Pod's log has been passed on.
    passed: HashMap<String, SystemTime>,
    next_look: Option<Instant>,
}

impl KubeWorkloads {
    /// With `names_pods`, each line begins with its Pod's name.
    pub(crate) fn output(
        &self,
        workload: &str,
        namespace: Option<String>,
        names_pods: bool,
        request: OutputRequest,
    ) -> Output {
        let (home, own) = (self.clone(), selector(workload));
        let reader = async move {
            let namespace = home.namespace(namespace.as_deref()).await?;
            let reader = Reader {
                pods: Api::namespaced(home.site.client().await?, &namespace),
                selector: format!(
                    "{GROUP_LABEL}={},{own}",
                    label_value(home.site.group()?.as_str())
                ),
                request,
                names_pods,
                logs: SelectAll::new(),
                open: HashSet::new(),
                passed: HashMap::new(),
                next_look: Some(Instant::now()),
            };
            Ok::<_, Error>(stream::try_unfold(reader, |mut reader| async move {
                Ok::<_, Error>(reader.next().await?.map(|line| (line, reader)))
            }))
        };
        stream::once(reader).try_flatten().map_err(soloist_workload::Error::new).boxed()
    }
}

impl Reader {
    async fn next(&mut self) -> Result<Option<(SystemTime, Vec<u8>)>, Error> {
        loop {
            let look = async {
                sleep_until(self.next_look?).await;
                Some(())
            };
            let outcome = tokio::select! {
                Some((pod, read)) = self.logs.next() => match read {
                    Ok(Some((time, line))) => {
                        let prefix = if self.names_pods { format!("{pod} | ") } else { String::new() };
                        self.passed.insert(pod, time);
                        return Ok(Some((time, [prefix.as_bytes(), &line].concat())));
                    }
                    end => {
                        self.open.remove(&pod);
                        end.map(drop)
                    }
                },
                Some(()) = look => self.look().await,
                else => return Ok(None),
            };
            match outcome {
                // Its container has just gone, or is not there yet.
                Ok(()) | Err(Error::Refused { code: 400 | 404, .. }) => {}
                Err(error)
                    if error.may_pass() && (self.request.follows || !self.open.is_empty()) => {}
                Err(error) => return Err(error),
            }
        }
    }

    async fn look(&mut self) -> Result<(), Error> {
        self.next_look = self.request.follows.then(|| Instant::now() + LOOK_FOR_PODS_EVERY);
        let pods = call(self.pods.list(&ListParams::default().labels(&self.selector))).await?.items;
        self.passed.retain(|name, _| pods.iter().any(|pod| pod.name_any() == *name));
        let started = pods.iter().filter(|pod| {
            pod.status.as_ref().is_some_and(|status| status.phase.as_deref() != Some("Pending"))
        });
        for pod in started.take(MOST_PODS) {
            let name = pod.name_any();
            if self.open.insert(name.clone()) {
                let mut request = self.request;
                request.after = self.passed.get(&name).copied().or(request.after);
                self.logs.push(lines(self.pods.clone(), pod, request));
            }
        }
        // What comes later is new, however much of it there is.
        if self.request.tail.take().is_some() {
            self.request.after = Some(SystemTime::now());
        }
        Ok(())
    }
}

/// Those of its main container, or else of its first.
fn lines(pods: Api<Pod>, pod: &Pod, request: OutputRequest) -> BoxStream<'static, Read> {
    let (name, mut containers) =
        (pod.name_any(), pod.spec.iter().flat_map(|spec| &spec.containers));
    let options = LogParams {
        container: containers
            .clone()
            .find(|container| container.name == MAIN)
            .or(containers.next())
            .map(|container| container.name.clone()),
        follow: request.follows,
        timestamps: true,
        // It takes whole seconds, and would round up.
        since_time: request.after.and_then(|time| {
            Timestamp::from_second(Timestamp::try_from(time).ok()?.as_second()).ok()
        }),
        tail_lines: request.tail.and_then(|lines| lines.try_into().ok()),
        ..LogParams::default()
    };
    let pod = name.clone();
    let lines = async move {
        let log = Box::pin(call(pods.log_stream(&pod, &options)).await?);
        Ok::<_, Error>(stream::try_unfold(
            (log, None),
            async |(mut log, unfinished): (_, Option<SystemTime>)| {
                let mut line = Vec::new();
                let read = timeout(
                    LONGEST_SILENCE,
                    (&mut log).take(LONGEST_LINE).read_until(b'\n', &mut line),
                )
                .await;
                read.unwrap_or_else(|silent| Err(silent.into()))
                    .map_err(|error| Error::Unreachable(error.to_string()))?;
                let time = unfinished.or_else(|| {
                    let space = line.iter().position(|byte| *byte == b' ')?;
                    String::from_utf8(line.drain(..=space).collect())
                        .ok()?
                        .trim()
                        .parse::<Timestamp>()
                        .ok()
                        .map(Into::into)
                });
                // A line with no time is the kubelet's own, such as that the log is gone.
                let Some(time) = time.filter(|_| !line.is_empty()) else { return Ok(None) };
                let unfinished = (!line.ends_with(b"\n")).then_some(time);
                Ok::<_, Error>(Some(((time, line), (log, unfinished))))
            },
        ))
    };
    let new = stream::once(lines)
        .try_flatten()
        .try_filter(move |(time, _)| std::future::ready(Some(*time) > request.after));
    new.map_ok(Some).chain(stream::iter([Ok(None)])).map(move |read| (name.clone(), read)).boxed()
}
