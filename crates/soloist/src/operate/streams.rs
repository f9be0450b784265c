//! `logs` and `events`, which with `-f` pick up where they were when the leader changes.

use std::io::{IsTerminal, Write};
use std::process::ExitCode;

use soloist_transport::v1::agent_client::AgentClient;
use soloist_transport::{Client, Retry, message, v1};
use tonic::{Code, Request, Response, Status, Streaming};

use crate::cli::Format;
use crate::client::{Repeat, Target, Wait};
use crate::failure::Failure;
use crate::output::{colour, emit, emit_styled, moment, styled, text};

pub(super) async fn logs(
    target: &Target,
    request: v1::GetLogsRequest,
) -> Result<ExitCode, Failure> {
    let show = |chunk: v1::LogChunk, request: &mut v1::GetLogsRequest| {
        request.cursor = chunk.cursor;
        emit(|stdout| match stdout.is_terminal() {
            true => soloist_logs::write_as_text(stdout, "", &chunk.data),
            false => stdout.write_all(&chunk.data),
        })
    };
    print_stream(
        target,
        request.follow,
        request,
        async |agent, request| agent.get_logs(request).await,
        show,
    )
    .await
}

pub(super) async fn events(
    target: &Target,
    follow: bool,
    format: Format,
) -> Result<ExitCode, Failure> {
    let show = |event: v1::Event, request: &mut v1::GetEventsRequest| {
        request.after = event.time;
        if format.json {
            return emit(|stdout| writeln!(stdout, "{}", serde_json::json!(event)));
        }
        let subject = event.workload.as_ref().map(|name| format!("{name}: ")).unwrap_or_default();
        let kind = styled(colour(&event.level), format!("{:21}", event.kind));
        emit_styled(&format!(
            "{}  {}  {kind}  {}\n",
            moment(event.time),
            text(&event.member),
            text(subject + &event.message)
        ))
    };
    print_stream(
        target,
        follow,
        message!(GetEventsRequest { follow }),
        async |agent, request| agent.get_events(request).await,
        show,
    )
    .await
}

/// `show` notes in the request how far the stream has come, and says whether to go on.
async fn print_stream<In: Clone, Out>(
    target: &Target,
    follows: bool,
    mut request: In,
    open: impl AsyncFn(
        &mut AgentClient<Client>,
        Request<In>,
    ) -> Result<Response<Streaming<Out>>, Status>,
    show: impl Fn(Out, &mut In) -> Result<bool, Failure>,
) -> Result<ExitCode, Failure> {
    let mut stream = target
        .call(if follows { Repeat::Freely } else { Repeat::Briefly }, request.clone(), &open)
        .await?;
    loop {
        let mut error = match stream.message().await {
            Ok(Some(item)) => match show(item, &mut request)? {
                true => continue,
                false => return Ok(ExitCode::SUCCESS),
            },
            Ok(None) => return Ok(ExitCode::SUCCESS),
            Err(error) => error,
        };
        let mut wait = Wait::begin();
        stream = loop {
            let may_pass = Retry::of(&error).is_some()
                || matches!(error.code(), Code::Unavailable | Code::DeadlineExceeded);
            if !follows || !may_pass {
                return Err(error.into());
            }
            wait.pause(&error).await;
            match target.attempt(request.clone(), &open).await? {
                Ok(stream) => break stream,
                Err(next) => error = next,
            }
        };
    }
}
