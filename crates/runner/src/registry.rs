use std::collections::BTreeMap;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::OnceCell;

use crate::{Error, Resource, Runner};

/// Settings for one runner's constructor, by name.
pub type RunnerOptions = BTreeMap<String, String>;

type Constructor =
    Box<dyn Fn(RunnerOptions) -> BoxFuture<'static, Result<Arc<dyn Runner>, Error>> + Send + Sync>;

/// Where a runner's runs live, which decides the fields that it can honour.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Habitat {
    /// Processes of this host.
    #[default]
    Host,
    /// Containers of an engine.
    Container,
    /// Pods, which outlive terms and are probed by their kubelets.
    Pod,
}

/// A runner, or the means to make one when it is first needed.
pub struct RunnerSource {
    runner: OnceCell<Arc<dyn Runner>>,
    construct: Constructor,
    habitat: Habitat,
}

impl RunnerSource {
    /// A runner that `construct` makes on first use. It is called again only if it failed.
    pub fn lazy<Making>(construct: impl Fn(RunnerOptions) -> Making + Send + Sync + 'static) -> Self
    where
        Making: Future<Output = Result<Arc<dyn Runner>, Error>> + Send + 'static,
    {
        Self {
            runner: OnceCell::new(),
            construct: Box::new(move |options| construct(options).boxed()),
            habitat: Habitat::Host,
        }
    }

    /// Says where its runs live; on the host by default.
    #[must_use]
    pub fn habitat(self, habitat: Habitat) -> Self {
        Self { habitat, ..self }
    }
}

impl<R: Runner + 'static> From<R> for RunnerSource {
    fn from(runner: R) -> Self {
        let runner: Arc<dyn Runner> = Arc::new(runner);
        Self::lazy(move |_| std::future::ready(Ok(runner.clone())))
    }
}

/// Maps the scheme of a resource to its runner.
#[derive(Default)]
pub struct Registry {
    sources: BTreeMap<String, RunnerSource>,
    options: BTreeMap<String, RunnerOptions>,
}

impl Registry {
    /// A registry with no runners.
    pub fn new() -> Self {
        Self::default()
    }

    /// Has `scheme` served by a runner or by a [`RunnerSource::lazy`], in place of any earlier one.
    pub fn register_scheme(&mut self, scheme: &str, runner: impl Into<RunnerSource>) {
        self.sources.insert(scheme.to_ascii_lowercase(), runner.into());
    }

    /// Sets what the constructor for `scheme` is given.
    pub fn set_options(&mut self, scheme: &str, options: RunnerOptions) {
        self.options.insert(scheme.to_ascii_lowercase(), options);
    }

    /// Checks that `resource` has a runner, without making it, and says where its runs live.
    pub fn check(&self, resource: &Resource) -> Result<Habitat, Error> {
        self.source(resource).map(|source| source.habitat)
    }

    /// The runner for `resource`.
    pub async fn for_resource(&self, resource: &Resource) -> Result<Arc<dyn Runner>, Error> {
        let source = self.source(resource)?;
        let construct =
            || (source.construct)(self.options.get(resource.scheme()).cloned().unwrap_or_default());
        source.runner.get_or_try_init(construct).await.cloned()
    }

    fn source(&self, resource: &Resource) -> Result<&RunnerSource, Error> {
        self.sources.get(resource.scheme()).ok_or_else(|| Error::UnknownScheme {
            scheme: resource.scheme().to_owned(),
            known: self.sources.keys().cloned().collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_constructor_gets_its_own_options_and_a_refusal_names_the_known_schemes() {
        let mut registry = Registry::new();
        for scheme in ["docker", "k8s"] {
            let failing = |options: RunnerOptions| async move {
                Err(Error::Unavailable(options["host"].clone()))
            };
            registry.register_scheme(scheme, RunnerSource::lazy(failing));
            registry.set_options(scheme, [("host".to_owned(), format!("{scheme}'s"))].into());
        }
        let refusal = async |text: &str| {
            registry.for_resource(&text.parse().unwrap()).await.err().unwrap().to_string()
        };
        assert_eq!(refusal("Docker://busybox").await, "docker's");
        assert_eq!(
            refusal("lxc://x").await,
            "nothing here runs `lxc://`; use one of: docker://, k8s://"
        );
    }
}
