use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::{
    ALLOW, CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS,
};
use http::request::Parts;
use http::{Method, Response, StatusCode};
use http_body_util::Full;
use serde_json::json;
use tokio::sync::Mutex;

use crate::store::StoreMeters;
use crate::timeline::unix_ms;
use crate::{Metrics, Observed};

const TEXT: &str = "text/plain; charset=utf-8";
const JSON: &str = "application/json";
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; base-uri 'none'";
const DETAILS_SHOWN: [&str; 4] = ["nextRun", "lastResult", "missed", "suspended"];
/// Anybody may ask, and an answer costs calls to the store and to other members.
const FRESH_FOR: Duration = Duration::from_millis(250);

pub(crate) struct Routes {
    subject: Arc<dyn Observed>,
    store: Option<StoreMeters>,
    status: Memo,
    overview: Memo,
    metrics: Memo,
}

/// The latest answer, and what it was asked with.
#[derive(Default)]
struct Memo(Mutex<Option<(Option<String>, Instant, Bytes)>>);

impl Memo {
    async fn or(&self, key: Option<&str>, make: impl Future<Output = String>) -> Bytes {
        let mut latest = self.0.lock().await;
        match latest
            .as_ref()
            .filter(|(own, at, _)| own.as_deref() == key && at.elapsed() < FRESH_FOR)
        {
            Some((_, _, answer)) => answer.clone(),
            None => {
                let answer = Bytes::from(make.await);
                *latest = Some((key.map(str::to_owned), Instant::now(), answer.clone()));
                answer
            }
        }
    }
}

impl Routes {
    pub(crate) fn new(subject: Arc<dyn Observed>, store: Option<StoreMeters>) -> Self {
        Self {
            subject,
            store,
            status: Memo::default(),
            overview: Memo::default(),
            metrics: Memo::default(),
        }
    }

    pub(crate) async fn answer(
        &self,
        request: Parts,
    ) -> Result<Response<Full<Bytes>>, http::Error> {
        let mut query =
            url::form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes());
        let group = query.find(|(key, _)| key == "group").map(|(_, group)| group.into_owned());
        let (subject, group) = (self.subject.as_ref(), group.as_deref());
        let probe = |verdict: Result<String, String>| match verdict {
            Ok(line) => (StatusCode::OK, TEXT, (line + "\n").into()),
            Err(line) => (StatusCode::SERVICE_UNAVAILABLE, TEXT, (line + "\n").into()),
        };
        let file = |kind, text: &'static str| (StatusCode::OK, kind, Bytes::from(text));
        let (code, kind, body) = match request.uri.path() {
            // HAProxy checks with OPTIONS.
            _ if ![Method::GET, Method::HEAD, Method::OPTIONS].contains(&request.method) => (
                StatusCode::METHOD_NOT_ALLOWED,
                TEXT,
                "this listener is read-only; use GET\n".into(),
            ),
            "/livez" => probe(subject.liveness()),
            "/readyz" => probe(subject.readiness()),
            "/leader" => probe(subject.leadership(group)),
            "/status" => (
                StatusCode::OK,
                JSON,
                self.status.or(None, async { format!("{:#}\n", subject.status().await) }).await,
            ),
            "/metrics" => (
                StatusCode::OK,
                "text/plain; version=0.0.4; charset=utf-8",
                self.metrics.or(None, self.measure()).await,
            ),
            "/" => file("text/html; charset=utf-8", include_str!("../dashboard/index.html")),
            "/dashboard.css" => {
                file("text/css; charset=utf-8", include_str!("../dashboard/dashboard.css"))
            }
            "/dashboard.js" => {
                file("text/javascript; charset=utf-8", include_str!("../dashboard/dashboard.js"))
            }
            "/dashboard.json" => {
                (StatusCode::OK, JSON, self.overview.or(group, self.overview(group)).await)
            }
            _ => (
                StatusCode::NOT_FOUND,
                TEXT,
                "there is /, /livez, /readyz, /leader, /status and /metrics\n".into(),
            ),
        };
        Response::builder()
            .status(code)
            .header(CONTENT_TYPE, kind)
            .header(ALLOW, "GET, HEAD, OPTIONS")
            .header(CACHE_CONTROL, "no-store")
            .header(CONTENT_SECURITY_POLICY, POLICY)
            .header(X_CONTENT_TYPE_OPTIONS, "nosniff")
            .body(Full::new(body))
    }

    async fn measure(&self) -> String {
        let mut metrics = Metrics::default();
        metrics.gauge(
            "soloist_build_info",
            "Always 1, with the release of Soloist.",
            &[("version", env!("CARGO_PKG_VERSION"))],
            1.0,
        );
        self.subject.measure(&mut metrics).await;
        metrics.encode(self.store.iter().flat_map(StoreMeters::collect))
    }

    async fn overview(&self, group: Option<&str>) -> String {
        let mut overview = self.subject.overview(group).await;
        let workloads = overview.groups.iter_mut().flat_map(|group| &mut group.status.workloads);
        for details in workloads.flat_map(|workload| &mut workload.details) {
            details.fields.retain(|key, _| DETAILS_SHOWN.contains(&key.as_str()));
        }
        json!({"member": overview.member, "groups": overview.groups, "now": unix_ms()}).to_string()
    }
}
