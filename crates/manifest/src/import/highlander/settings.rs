//! The controller's own settings, as the agent's flags.

use url::Url;

use super::reader::Reader;
use crate::import::shell_word;
use crate::import::writer::Writer;

const PASSWORD: &str = "put it in a file, and add --lease-password-file";

pub(super) fn has_any(config: &mut Reader<'_>) -> bool {
    ["tenant", "storageType", "redis", "databaseURL", "cluster"].iter().any(|key| config.has(key))
}

/// Gives the group, unless it is the default one.
pub(super) fn import(config: &mut Reader<'_>, out: &mut Writer<'_>) -> Option<String> {
    config.warn(out, "Soloist does not share k8-highlander's lease; stop that, and see that its Pods have gone, before you start an agent");
    let group = config.text("tenant").filter(|tenant| tenant != "default");
    let mut cluster = config.child("cluster", out);
    let flags = [
        ("--lease", Some(lease(config, out))),
        ("--group", group.clone()),
        ("--id", config.text("id")),
        ("--namespace", config.text("namespace")),
        ("--kubeconfig", cluster.text("kubeconfig")),
        ("--grace", config.text("terminationGracePeriod")),
        ("--observability-listen", config.text("port").map(|port| format!("0.0.0.0:{port}"))),
    ];
    let word = |value: &str| {
        value
            .strip_prefix("~/")
            .map_or_else(|| shell_word(value), |path| format!("~/{}", shell_word(path)))
    };
    out.flags.extend(
        flags.into_iter().filter_map(|(flag, value)| Some(format!("{flag} {}", word(&value?)))),
    );
    cluster.leave_out(
        "name",
        out,
        "the kubeconfig's current context is used; for another, add --context",
    );
    cluster.finish(out);
    group
}

fn lease(config: &mut Reader<'_>, out: &mut Writer<'_>) -> String {
    let lease = match config.text("storageType").as_deref() {
        None | Some("redis") => {
            let mut redis = config.child("redis", out);
            let address = redis
                .text_if("addr", |address| !address.contains('@'))
                .unwrap_or_else(|| "localhost:6379".to_owned());
            let database =
                redis.text("db").filter(|number| number != "0").map(|number| format!("/{number}"));
            redis.leave_out("password", out, PASSWORD);
            redis.finish(out);
            Some(format!("redis://{address}{}", database.unwrap_or_default()))
        }
        Some("db") => config.text("databaseURL").and_then(|text| without_password(&text)).map(
            |(url, had_one)| {
                had_one.then(|| {
                    config
                        .warn(out, format!("the password in `databaseURL` is left out: {PASSWORD}"))
                });
                url
            },
        ),
        Some(_) => None,
    };
    ["redis", "databaseURL", "spanner"]
        .iter()
        .for_each(|key| config.leave_out(key, out, "the lease is not kept there"));
    lease.unwrap_or_else(|| {
        config.warn(out, "`storageType` is left out, as only Redis and a postgres:// URL carry over; the lease is kept in Kubernetes");
        "k8s://".to_owned()
    })
}

fn without_password(text: &str) -> Option<(String, bool)> {
    let whole = Url::parse(text).ok().filter(|url| {
        url.scheme().starts_with("postgres")
            && !url.path().contains('@')
            && url.fragment().is_none()
    })?;
    let mut url = whole.clone();
    let _ = url.set_password(None);
    let query = whole
        .query()
        .unwrap_or_default()
        .split('&')
        .filter(|pair| !pair.contains("password="))
        .collect::<Vec<_>>()
        .join("&");
    url.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
    Some((url.to_string(), url != whole))
}
