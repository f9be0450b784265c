//! Who is let in, on every kind of listener.

use std::fs;
use std::time::Duration;

use soloist_tests::{Answer, Member, Scene, conda_program, free_port, wait_until};
use soloist_transport::{Audience, Credential, ListenerOptions};

const TLS: &str = "--api-cert-file keys/server.crt --api-key-file keys/server.key";
const MTLS: &str = "--api-mtls --api-ca-cert-file keys/ca.crt";
const CERTIFICATE: &str = "--cert-file keys/client.crt --key-file keys/client.key";

fn scene() -> Scene {
    let scene = Scene::new();
    scene.ok("keys create keys");
    scene.ok("keys create other");
    scene
}

fn leader(scene: &Scene, flags: &str) -> Member {
    let member = scene.run("a", flags, "exec ./witness .");
    scene.nth_start(1);
    member
}

fn hub(scene: &Scene, flags: &str) -> Member {
    let hub = scene.start("hub", &mut scene.soloist("hub", &format!("hub serve {flags}")));
    hub.until_logged("the hub is running");
    hub
}

fn copy(scene: &Scene, from: &str, to: &str) {
    fs::copy(scene.path(from), scene.path(to)).unwrap();
}

/// `call` must work for the group `job` at a listener that trusts `keys/`, and gets each credential.
fn only_good_credentials_pass(scene: &Scene, call: &str, wrong_audience: &str) {
    let jwt = |flags: &str| {
        scene.write("jwt", scene.ok(&format!("keys token --jwt-key-file {flags}")));
        format!("{call} --jwt-file jwt")
    };
    scene.ok(&jwt("keys/jwt.key --group job"));
    scene.ok(&format!("{call} --jwt-key-file keys/jwt.key"));
    scene.ok(&format!("{call} {CERTIFICATE}"));

    scene.fails(call, 1, "it needs a client certificate or a token");
    scene.fails(&jwt("keys/jwt.key --group another"), 1, wrong_audience);
    scene.fails(&jwt("other/jwt.key --group job"), 1, "a key that is not trusted");
    let brief = jwt("keys/jwt.key --group job --ttl 0");
    wait_until("the token to expire", || scene.ask(&brief).err.contains("has expired"));
    scene.fails(&format!("{brief} {CERTIFICATE}"), 1, "has expired");
    scene.write("jwt", scene.ok("hub token create --group job"));
    scene.fails(&brief, 1, "not an EdDSA JWT");
    scene.fails(
        &format!("{call} --cert-file other/client.crt --key-file other/client.key"),
        1,
        "the server at",
    );

    // Revoked, by replacing what the listener trusts.
    copy(scene, "other/jwt.pub", "keys/jwt.pub");
    scene.fails(&jwt("keys/jwt.key --group job"), 1, "a key that is not trusted");
    scene.ok(&jwt("other/jwt.key --group job"));
    copy(scene, "other/ca.crt", "keys/ca.crt");
    scene.fails(&format!("{call} {CERTIFICATE}"), 1, "the server at");
    scene.ok(&format!("{call} --cert-file other/client.crt --key-file other/client.key"));
}

/// The flags for a listener with both kinds of authentication, and for reaching it.
fn guarded_api(scene: &Scene) -> (String, String) {
    let port = free_port();
    copy(scene, "keys/ca.crt", "first-ca.crt");
    (
        format!("--api-listen 127.0.0.1:{port} {TLS} {MTLS} --api-jwt-file keys/jwt.pub"),
        format!("--address localhost:{port} --ca-cert-file first-ca.crt"),
    )
}

#[test]
fn an_agents_api_takes_only_good_credentials() {
    let scene = scene();
    let (listen, reach) = guarded_api(&scene);
    let _member = leader(&scene, &listen);
    scene.fails(&format!("status {reach} {CERTIFICATE} --group another"), 2, "of the group `job`");
    scene.write("jwt", scene.ok("keys token --jwt-key-file keys/jwt.key --hub"));
    scene.fails(&format!("status {reach} --jwt-file jwt"), 1, "audience");
    only_good_credentials_pass(
        &scene,
        &format!("status {reach} --group job"),
        "the token's audience is",
    );
}

#[test]
fn a_hubs_api_takes_only_good_credentials_and_keeps_groups_apart() {
    let (scene, port) = (scene(), free_port());
    let (listen, reach) = guarded_api(&scene);
    let _hub = hub(&scene, &format!("--listen 127.0.0.1:{port} {listen}"));
    scene.write(
        "token",
        scene.ok(&format!("hub token create --group job {reach} --jwt-key-file keys/jwt.key")),
    );
    let _member = scene.run(
        "b",
        &format!("--hub-address http://127.0.0.1:{port} --token-file token"),
        "sleep 600",
    );
    scene.until("hub agents", |list| list["agents"][0]["member"]["id"] == "b");

    scene.write("jwt", scene.ok("keys token --jwt-key-file keys/jwt.key --group another"));
    scene.write("any.yaml", "[]");
    for words in [
        "agents",
        "agents --group job",
        "push --group job -f any.yaml",
        "token create --group another",
        "token list",
        "token revoke x",
    ] {
        scene.fails(
            &format!("hub {words} {reach} --jwt-file jwt"),
            1,
            "needs a token whose audience is",
        );
    }
    assert_eq!(
        scene.json(&format!("hub agents --group another {reach} --jwt-file jwt"))["agents"],
        serde_json::json!([])
    );
    // An agent's token opens a tunnel and nothing else, and an operator's does not.
    scene.fails(
        &format!("hub agents --address 127.0.0.1:{port} --jwt-file token"),
        2,
        "no such call",
    );
    scene.fails(
        &format!("hub agents --address 127.0.0.1:{port} --jwt-file jwt"),
        1,
        "not one of this hub's",
    );
    scene.fails(&format!("hub agents --address 127.0.0.1:{port}"), 1, "it needs a token");
    only_good_credentials_pass(
        &scene,
        &format!("status {reach} --group job"),
        "whose audience is `soloist:group:job`",
    );
}

#[test]
fn the_private_api_takes_only_its_own_groups_secret() {
    let (scene, port) = (scene(), free_port());
    let _member = leader(
        &scene,
        &format!(
            "--private-api-listen 127.0.0.1:{port} --private-api-jwt-file keys/private-api.secret"
        ),
    );
    let call = format!("status --address 127.0.0.1:{port}");
    let jwt = |folder: &str, audience, life| {
        let secret = Credential::shared_secret(
            scene.path(&format!("{folder}/private-api.secret")),
            audience,
        )
        .unwrap();
        scene.write("jwt", secret.sign(Duration::from_secs(life)).unwrap());
        format!("{call} --jwt-file jwt")
    };
    scene.fails(&call, 1, "it needs a token");
    scene.fails(&format!("{call} --group job --jwt-key-file keys/jwt.key"), 1, "not an HS256 JWT");
    scene.fails(&jwt("keys", Audience::private_api("another"), 600), 1, "audience");
    scene.fails(&jwt("keys", Audience::group("job"), 600), 1, "audience");
    scene.fails(&jwt("other", Audience::private_api("job"), 600), 1, "not trusted");
    let brief = jwt("keys", Audience::private_api("job"), 0);
    wait_until("the token to expire", || scene.ask(&brief).err.contains("has expired"));

    let good = jwt("keys", Audience::private_api("job"), 600);
    scene.ok(&good);
    copy(&scene, "other/private-api.secret", "keys/private-api.secret");
    scene.fails(&good, 1, "not trusted");
}

#[test]
fn a_hub_drops_agents_whose_tokens_are_no_good_and_keeps_only_hashes() {
    let (scene, port) = (scene(), free_port());
    let hub = hub(
        &scene,
        &format!(
            "--listen 127.0.0.1:{port} --tls-cert-file keys/server.crt --tls-key-file keys/server.key --log-level trace"
        ),
    );
    let issue = |flags: &str| {
        let made = scene.json(&format!("hub token create {flags}"));
        scene.write("token", format!("{}\r\n", made["secret"].as_str().unwrap()));
        made["token"]["id"].as_str().unwrap().to_owned()
    };
    let connected = |count: usize| {
        scene.until("hub agents", |list| list["agents"].as_array().unwrap().len() == count)
    };
    issue("--group another");
    let member = leader(
        &scene,
        &format!(
            "--hub-address https://localhost:{port} --hub-ca-cert-file keys/ca.crt --token-file token --log-level trace"
        ),
    );
    member.until_logged("the token is for another group");

    let id = issue("--group job");
    connected(1);
    let secret = scene.read("token").trim().rsplit('_').next().unwrap().to_owned();
    assert!(scene.read("state/hub/tokens.json").contains(&id));
    assert!(
        ![
            scene.read("state/hub/tokens.json"),
            scene.ok("hub token list --json"),
            hub.log(),
            member.log()
        ]
        .concat()
        .contains(&secret)
    );
    scene.ok(&format!("hub token revoke {id}"));
    connected(0);
    member.until_logged("the hub has hung up: the token has been revoked");
    member.until_logged("refused the call: the token is not one of this hub's");

    issue("--group job --ttl 8s");
    member.until_logged("refused the call: the token has expired");
    connected(0);
    assert_eq!(scene.starts().len(), 1);
}

#[test]
fn an_agent_checks_the_hubs_certificate_unless_told_not_to_and_sends_its_headers() {
    let (scene, port, plain_port) = (scene(), free_port(), free_port());
    scene.ok("keys create named --host hub.example");
    scene.write("token", scene.ok("hub token create --group job"));
    let _hub = hub(
        &scene,
        &format!(
            "--listen 127.0.0.1:{port} --tls-cert-file named/server.crt --tls-key-file named/server.key --external-url https://hub.example"
        ),
    );
    let cases = [
        ("", "TLS failed (invalid peer certificate"),
        (
            "--hub-ca-cert-file named/ca.crt --hub-tls-server-name wrong.example",
            "not valid for name",
        ),
        (
            "--hub-ca-cert-file named/ca.crt --hub-tls-server-name hub.example",
            "connected to the hub url=\"https://hub.example\"",
        ),
        ("--hub-insecure-skip-tls-verify", "connected to the hub"),
    ];
    for (flags, outcome) in cases {
        scene
            .run(
                "a",
                &format!("--hub-address https://127.0.0.1:{port} --token-file token {flags}"),
                "sleep 600",
            )
            .until_logged(outcome);
    }

    let (seen, headers) = std::sync::mpsc::channel();
    let proxy = tonic::service::Routes::default().into_axum_router().fallback(
        async move |request: tonic::codegen::http::HeaderMap| {
            let _ = seen.send(["x-one", "x-two"].map(|name| request[name].clone()));
        },
    );
    let options =
        ListenerOptions::new("a proxy", format!("127.0.0.1:{plain_port}").parse().unwrap())
            .allow_anyone(true);
    let runtime = tokio::runtime::Runtime::new().unwrap();
    runtime.spawn(async {
        options.bind().await.unwrap().serve(proxy.into(), Default::default()).await
    });
    let flags = format!(
        "--hub-address 127.0.0.1:{plain_port} --token-file token --hub-header X-One:a=b --hub-header x-two=c:d"
    );
    let _member = scene.run("a", &flags, "sleep 600");
    assert_eq!(headers.recv_timeout(Duration::from_secs(45)).unwrap(), ["a=b", "c:d"]);
}

#[test]
fn a_new_certificate_is_used_only_once_its_pair_is_whole() {
    let (scene, port) = (scene(), free_port());
    let member =
        leader(&scene, &format!("--api-listen 127.0.0.1:{port} {TLS} --api-jwt-file keys/jwt.pub"));
    let call = |authority| {
        format!(
            "status --address localhost:{port} --group job --jwt-key-file keys/jwt.key --ca-cert-file {authority}/ca.crt"
        )
    };
    let new = scene.read("other/server.crt");
    for unfinished in ["", &new[..200], &new] {
        scene.write("keys/server.crt", unfinished);
        scene.ok(&call("keys"));
    }
    member.until_logged("does not go with its key");
    copy(&scene, "other/server.key", "keys/server.key");
    scene.ok(&call("other"));
    scene.fails(&call("keys"), 1, "TLS failed");
    scene.fails(&format!("status --address localhost:{port}"), 1, "write https://");
}

#[test]
fn what_is_unsafe_must_be_asked_for_by_name() {
    let (scene, port) = (scene(), free_port());
    scene.write("token", "secret");
    // These are refused before any packet is sent or any port is opened.
    let cases = [
        ("run job --api-listen 127.0.0.1:0".to_owned(), "--api-insecure-no-auth"),
        (format!("run job --api-listen 127.0.0.1:0 {TLS}"), "--api-insecure-no-auth"),
        (
            "run job --api-listen 0.0.0.0:0 --api-jwt-file keys/jwt.pub".to_owned(),
            "--insecure-plaintext",
        ),
        (
            "run job --private-api-listen 0.0.0.0:0 --private-api-jwt-file keys/private-api.secret"
                .to_owned(),
            "--insecure-plaintext",
        ),
        (
            format!("run job --hub-address http://0.0.0.0:{port} --token-file token"),
            "--insecure-plaintext",
        ),
        (format!("run job --hub-address http://127.0.0.1:{port}"), "the hub needs a token"),
        ("run job --private-api-listen 127.0.0.1:0".to_owned(), "--private-api-jwt-file"),
        ("run job --private-api-jwt-file token".to_owned(), "at least 32 bytes"),
        ("run job --api-listen 127.0.0.1:0 --api-jwt-file keys/jwt.key".to_owned(), "public keys"),
        (format!("run job --api-listen 127.0.0.1:0 {TLS} --api-mtls"), "go together"),
        ("run job --api-listen unix:token".to_owned(), "in use"),
    ];
    for (words, complaint) in cases {
        scene.fails(&format!("{words} -- true"), 2, complaint);
    }
    scene.fails("hub serve --listen 0.0.0.0:0", 2, "--insecure-plaintext");
    scene.fails(
        "hub serve --listen 127.0.0.1:0 --api-listen 127.0.0.1:0",
        2,
        "--api-insecure-no-auth",
    );
    scene.fails(
        &format!("status --address http://0.0.0.0:{port} --jwt-key-file keys/jwt.key"),
        2,
        "--insecure-plaintext",
    );

    let _member = leader(&scene, &format!("--api-listen 127.0.0.1:{port} --api-insecure-no-auth"));
    scene.ok(&format!("status --address 127.0.0.1:{port}"));
    scene.ok(&format!(
        "status --address http://0.0.0.0:{port} --jwt-key-file keys/jwt.key --insecure-plaintext"
    ));
}

mod with_grpcurl {
    use super::*;

    #[test]
    #[ignore = "needs grpcurl; run `cargo xtask test`"]
    fn reflection_health_and_the_api_work_over_mtls() {
        let (scene, port) = (scene(), free_port());
        let _member = leader(&scene, &format!("--api-listen 127.0.0.1:{port} {TLS} {MTLS}"));
        let grpcurl = |flags: &str, call: &str| {
            let words = format!("-cacert keys/ca.crt {flags} localhost:{port} {call}");
            Answer::of(
                scene.command("grpcurl", conda_program("grpcurl")).args(words.split_whitespace()),
            )
        };
        let certified = "-cert keys/client.crt -key keys/client.key";
        assert!(
            grpcurl(certified, "describe soloist.v1.Agent")
                .out
                .contains("// Who leads, who stands by")
        );
        assert!(grpcurl(certified, "grpc.health.v1.Health/Check").out.contains("\"SERVING\""));
        assert!(grpcurl(certified, "soloist.v1.Agent/GetStatus").out.contains(r#""leader": "a""#));
        assert_eq!(
            grpcurl(&format!(r#"{certified} -d {{"name":"job"}}"#), "soloist.v1.Agent/Restart")
                .code,
            0
        );
        scene.nth_start(2);
        assert!(grpcurl("", "list").err.contains("it needs a client certificate"));
    }
}

mod as_root {
    use super::*;

    #[test]
    #[ignore = "needs root; run `cargo xtask test`"]
    fn a_unix_socket_is_its_owners_alone_whatever_its_mode() {
        use std::os::unix::fs::PermissionsExt;

        let scene = Scene::new();
        let _member = leader(&scene, "--api-listen unix:api.sock");
        scene.ok("status --address unix:api.sock");
        let scene = scene.unprivileged();
        scene.fails("status --address unix:api.sock", 1, "Permission denied");
        fs::set_permissions(scene.path("api.sock"), fs::Permissions::from_mode(0o666)).unwrap();
        scene.fails("status --address unix:api.sock", 1, "lost the connection");
    }
}
