use soloist_lease_redis::{RedisOptions, RedisStore};

use super::*;

network_store_tests!(Redis);

const LEAST_PRIVILEGES: &str =
    "~soloist:* &soloist:* +eval +hget +hgetall +hset +hdel +publish +subscribe +select +info";

fn scene() -> Scene {
    Scene::on(Service::shared(Store::Redis))
}

#[test]
#[ignore = "needs a server; run `cargo xtask test`"]
fn conforms_with_the_least_privileges_and_sets_no_ttl() {
    let service = Service::shared(Store::Redis);
    service.admin(&format!("ACL SETUSER least on >pw {LEAST_PRIVILEGES}"));
    let url = format!("redis://least:pw@127.0.0.1:{}/5", service.port);
    conforms(async |group| RedisStore::new(RedisOptions::parse(&url).unwrap(), group).unwrap());
    let databases = service.admin("INFO keyspace");
    assert!(
        databases.lines().any(|line| line.starts_with("db5:") && line.contains("expires=0")),
        "{databases}"
    );
}

#[test]
#[ignore = "needs a server; run `cargo xtask test`"]
fn hung_and_failed_calls_and_a_stalled_watch_are_ridden_out() {
    let (one, other) = (scene(), scene());
    let (port, variables) = (one.service().port, |port| one.service().variables(port));
    let troubles = vec![
        Fate::Vanish,
        Fate::Answer("-BUSY try later\r\n".into()),
        Fate::Answer("-ERR oops\r\n".into()),
    ];
    troubles_cost_nothing(&one, port, "EVAL", troubles, variables);
    takeover_needs_no_watch(&other, port, "SUBSCRIBE", variables);
}

#[test]
#[ignore = "needs a server; run `cargo xtask test`"]
fn tls_an_acl_user_and_a_password_file_work_and_their_faults_are_named() {
    let scene = scene();
    let service = scene.service();
    service.admin(&format!("ACL SETUSER member on >{PASSWORD} {LEAST_PRIVILEGES}"));
    service.admin("ACL SETUSER reader on >pw ~* +hget +info");
    scene.write("password", format!("{PASSWORD}\r\n"));
    let url = |port, authority| {
        let [authority, certificate, key] = [authority, "client.crt", "client.key"]
            .map(|name| service.path(name).display().to_string());
        format!(
            "rediss://member@127.0.0.1:{port}/1?cacert={authority}&cert={certificate}&key={key}"
        )
    };
    leads_and_releases(
        &scene,
        &[
            ("SOLOIST_LEASE", &url(service.tls_port, "ca.crt")),
            ("SOLOIST_LEASE_PASSWORD_FILE", "password"),
        ],
    );

    for (authority, complaint) in
        [("ca.crt", "refused the user name or password"), ("other-ca.crt", "TLS with Redis")]
    {
        let variables = |port| {
            vec![
                ("SOLOIST_LEASE", url(port, authority)),
                ("SOLOIST_LEASE_PASSWORD", "wrong s3cr3t".to_owned()),
            ]
        };
        complains_once(&scene, service.tls_port, complaint, variables);
    }
    complains_once(&scene, service.port, "+eval", |port| {
        vec![("SOLOIST_LEASE", format!("redis://reader:pw@127.0.0.1:{port}"))]
    });
}

#[test]
#[ignore = "needs a server; run `cargo xtask test`"]
fn a_server_that_may_evict_is_refused_unless_allowed_and_a_silent_one_is_warned_of() {
    let scene = Scene::on(Service::start(Store::Redis));
    let (service, run) = (scene.service(), |url: String| {
        scene.run("a", &format!("--lease-duration 2s --lease {url}"), "true")
    });
    service.admin("CONFIG SET maxmemory-policy allkeys-lru");
    let mut refused = run(format!("redis://127.0.0.1:{}", service.port));
    assert_eq!(refused.exit_code(), 2);
    assert!(refused.log().contains("allow-eviction=true"));
    assert_eq!(
        run(format!("redis://127.0.0.1:{}?allow-eviction=true", service.port)).exit_code(),
        0
    );

    service.admin(&format!("ACL SETUSER blind on nopass {LEAST_PRIVILEGES} -info"));
    let mut warned = run(format!("redis://blind@127.0.0.1:{}", service.port));
    assert_eq!((warned.exit_code(), warned.log().matches("eviction policy").count()), (0, 1));
}

#[test]
#[ignore = "needs a server; run `cargo xtask test`"]
fn a_newcomer_waits_after_a_wipe_and_after_a_restart_that_brings_back_a_release() {
    for is_wiped in [true, false] {
        let scene = Scene::on(Service::start(Store::Redis));
        scene.skip_first_wait();
        // Its last snapshot has the lease released.
        scene.service().admin("SAVE");
        let leader = scene.run("a", "--lease-duration 2s", "./witness . stubborn");
        scene.nth_start(1);
        // Frozen, it cannot notice the loss and end its copy early.
        leader.signal(Signal::SIGSTOP);
        if is_wiped {
            scene.service().admin("FLUSHALL");
        } else {
            scene.service().restart();
        }
        let _newcomer = contender(&scene, "b", &[]);
        assert_eq!(scene.nth_start(2).leader, "b");
    }
}
