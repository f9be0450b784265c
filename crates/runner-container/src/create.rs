//! Makes a container, and does not start it.

use std::collections::BTreeMap;

use bollard::errors::Error as Failure;
use bollard::models::ContainerCreateBody;
use bollard::query_parameters::{CreateContainerOptions, UploadToContainerOptions};
use serde_json::{Value, json};
use soloist_runner::{Env, Error, Placement, PullPolicy, Quantity, RunSpec, Secrets};

use crate::engine::is_missing;
use crate::{ContainerRunner, pull};

const SECRETS_FILE: &str = "/soloist-credentials.json";

impl ContainerRunner {
    /// Pulls the image if need be, and gives the container's id.
    pub(crate) async fn create(
        &self,
        name: &str,
        image: &str,
        env: &Env,
        secrets: &Secrets,
        spec: &RunSpec,
    ) -> Result<String, Error> {
        let policy = spec.placement.pull_policy.unwrap_or_default();
        let pull = async || {
            let pulled = pull::pull(&self.engine, image, self.pull_stall, &spec.on_progress);
            spec.cancel.run_until_cancelled(pulled).await.unwrap_or(Err(Error::Cancelled))
        };
        if policy == PullPolicy::Always {
            pull().await?;
        }
        let mut body: ContainerCreateBody =
            serde_json::from_value(self.body(image, env, secrets, spec))
                .map_err(|error| Error::not_started(error.to_string()))?;
        let (client, mut may_pull) =
            (self.engine.client().await?, policy == PullPolicy::IfNotPresent);
        loop {
            let options =
                CreateContainerOptions { name: Some(name.to_owned()), ..Default::default() };
            let failure = match client.create_container(Some(options), body.clone()).await {
                Ok(created) => return Ok(created.id),
                Err(failure) => failure,
            };
            let said = failure.to_string().to_lowercase();
            let lacks_image = is_missing(&failure) && said.contains("image");
            // Podman's init is a package of its own.
            let lacks_init = said.contains("init binary")
                && body.host_config.as_mut().and_then(|host| host.init.take()).is_some();
            if lacks_image && std::mem::take(&mut may_pull) {
                pull().await?;
            } else if lacks_image && policy == PullPolicy::Never {
                return Err(Error::not_started(format!(
                    "{} does not have the image {image}, and `pullPolicy` is `never`; load it, or change that",
                    self.engine
                )));
            } else if !lacks_init {
                if !matches!(failure, Failure::DockerResponseServerError { .. }) {
                    self.discard(name).await;
                }
                return Err(Error::not_started(format!(
                    "cannot make a container of {image}: {}",
                    self.engine.explain(&failure)
                )));
            }
        }
    }

    /// The file goes into the container itself, so the engine need not share this host's disk, and
    /// nothing is left when the container is removed.
    pub(crate) async fn give_secrets(&self, id: &str, secrets: &Secrets) -> Result<(), Error> {
        if secrets.is_empty() {
            return Ok(());
        }
        let (text, mut header, mut archive) =
            (secrets.expose_json(), tar::Header::new_ustar(), tar::Builder::new(Vec::new()));
        header.set_size(text.len() as u64);
        header.set_mode(0o444);
        let archive = archive
            .append_data(&mut header, &SECRETS_FILE[1..], text.as_bytes())
            .and_then(|()| archive.into_inner());
        let archive = bollard::body_full(
            archive.map_err(|error| Error::not_started(error.to_string()))?.into(),
        );
        let options = UploadToContainerOptions { path: "/".to_owned(), ..Default::default() };
        self.engine
            .client()
            .await?
            .upload_to_container(id, Some(options), archive)
            .await
            .map_err(|failure| self.engine.explain(&failure))
    }

    fn body(&self, image: &str, env: &Env, secrets: &Secrets, spec: &RunSpec) -> Value {
        let secrets_variable =
            (!secrets.is_empty()).then(|| format!("{}={SECRETS_FILE}", Secrets::VARIABLE));
        let env: Vec<_> = env
            .iter()
            .map(|(name, value)| format!("{name}={value}"))
            .chain(secrets_variable)
            .collect();
        let mut labels = BTreeMap::from([("soloist.dev/workload", spec.name.clone())]);
        labels.extend(
            self.keepers
                .iter()
                .zip(&spec.term)
                .flat_map(|(keepers, term)| keepers.labels(term.token())),
        );
        // A keeper does the timing, and Podman would wait this long even in a forced removal.
        let is_timed_here = spec.term.is_some() && self.engine.is_podman;
        let mut body = json!({
            "Image": image,
            "Env": env,
            "Labels": labels,
            "User": spec.user,
            "WorkingDir": spec.working_dir.as_ref().map(|folder| folder.to_string_lossy()),
            "StopSignal": spec.stop_signal,
            "StopTimeout": if is_timed_here { 0 } else { spec.grace.as_secs_f64().ceil() as i64 },
            "ExposedPorts": spec.placement.ports.iter().map(|port| (format!("{}/{}", port.container, port.protocol), json!({}))).collect::<Value>(),
            "HostConfig": host_config(&spec.placement),
        });
        if let Some((program, arguments)) =
            spec.command.iter().map(|word| word.to_string_lossy()).collect::<Vec<_>>().split_first()
        {
            (body["Entrypoint"], body["Cmd"]) = (json!([program]), json!(arguments));
            // As PID 1 a plain program would ignore its stop signal. An image's own may need to be PID 1.
            body["HostConfig"]["Init"] = true.into();
        }
        body
    }
}

fn host_config(placement: &Placement) -> Value {
    let mut bindings = BTreeMap::<_, Vec<_>>::new();
    for port in &placement.ports {
        let (ip, number) = (
            port.host_ip.map(|ip| ip.to_string()),
            port.host.unwrap_or(port.container).to_string(),
        );
        bindings
            .entry(format!("{}/{}", port.container, port.protocol))
            .or_default()
            .push(json!({"HostIp": ip, "HostPort": number}));
    }
    let mounts = placement.mounts.iter().map(|mount| {
        json!({"Type": if mount.is_path() { "bind" } else { "volume" }, "Source": mount.source, "Target": mount.target, "ReadOnly": mount.is_read_only})
    });
    let resources = placement.resources.clone().unwrap_or_default();
    let (limits, requests) = (resources.limits(), resources.requests);
    let scaled = |amounts: &BTreeMap<String, Quantity>, name, factor: f64| {
        amounts.get(name).map(|amount| (amount.amount() * factor).ceil() as i64)
    };
    json!({
        "NetworkMode": placement.network,
        "PortBindings": bindings,
        "Mounts": mounts.collect::<Value>(),
        "NanoCpus": scaled(&limits, "cpu", 1e9),
        "Memory": scaled(&limits, "memory", 1.0),
        "MemorySwap": scaled(&limits, "memory", 1.0),
        "CpuShares": scaled(&requests, "cpu", 1024.0),
        "MemoryReservation": scaled(&requests, "memory", 1.0),
    })
}
