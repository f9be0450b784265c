//! Three real agents and the witness, under random faults.

use std::collections::BTreeMap;
use std::fmt;
use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;
use soloist_lease::BootTime;

use crate::{
    Fate, Link, Member, Scene, Service, Sighting, Signal, Store, Way, is_alive, spread, wait_for,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    Terminate,
    Kill,
    Freeze,
    KillGuard,
    KillBoth,
    FreezeBoth,
    BlackHole,
    Delay,
    LostReplies,
    StoreRestart,
    Wipe,
}

impl Fault {
    fn possible_on(store: Store) -> Vec<Self> {
        let mut faults = vec![
            Self::Terminate,
            Self::Kill,
            Self::Freeze,
            Self::KillGuard,
            Self::KillBoth,
            Self::FreezeBoth,
        ];
        if store != Store::File {
            faults.extend([Self::BlackHole, Self::Delay, Self::LostReplies, Self::StoreRestart]);
        }
        faults.extend((store == Store::Redis).then_some(Self::Wipe));
        faults
    }
}

/// What a chaos run saw.
pub struct ChaosReport {
    /// How often the witness found another copy running.
    pub overlaps: usize,
    /// Whether each start had a higher token than the one before.
    pub tokens_rise: bool,
    /// How often the witness started.
    pub starts: usize,
    /// For each kind of fault: how many there were, and the times to the starts that followed.
    gaps: BTreeMap<Fault, (usize, Vec<Duration>)>,
}

impl fmt::Display for ChaosReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let order = if self.tokens_rise { "rising" } else { "OUT OF ORDER" };
        writeln!(f, "overlaps: {}\ntokens: {order}, over {} starts", self.overlaps, self.starts)?;
        writeln!(f, "gaps, from a fault to the next start, where there was one:")?;
        self.gaps.iter().try_for_each(|(fault, (count, gaps))| {
            writeln!(f, "{count:5} {:13}{}", format!("{fault:?}"), spread(gaps.clone()))
        })
    }
}

struct Group {
    agents: Vec<Member>,
    links: Vec<Link>,
    scene: Scene,
    lease: Duration,
}

/// Applies `faults` faults, one after another. The seed fixes each one's kind, victim and length.
pub fn chaos(store: Store, faults: usize, seed: u64, lease: Duration) -> ChaosReport {
    let mut rng = Rng::with_seed(seed);
    let scene = Scene::on(Service::start(store));
    scene.write(
        "soloist.yaml",
        "{type: process, name: witness, config: {command: './witness .; :'}}",
    );
    let mut group =
        Group { agents: Vec::new(), links: (0..3).map(|_| scene.link()).collect(), scene, lease };
    group.agents = (0..3).map(|index| group.start(index)).collect();

    let mut gaps = BTreeMap::<_, (usize, Vec<_>)>::new();
    for _ in 0..faults {
        let fault = rng.choice(Fault::possible_on(store)).unwrap();
        let (offset, lasts) =
            ([0, 0, 0, 0, 0, 0, 1, 2][rng.usize(..8)], lease.mul_f64(rng.f64() * 2.0));
        // A restart of Redis then goes back to some earlier state.
        if rng.u8(..4) == 0 && store == Store::Redis {
            group.scene.service().admin("SAVE");
        }
        // Faults must fall at every point between two renewals, and on groups that have just recovered.
        sleep(lease.mul_f64(rng.f64() * 0.3));
        let victim = (group.running().leader.parse::<usize>().unwrap() + offset) % 3;
        let began = BootTime::now().since_boot();
        group.suffer(fault, victim, lasts);
        group.running();
        let (count, gaps) = gaps.entry(fault).or_default();
        *count += 1;
        gaps.extend(group.starts().iter().find_map(|start| start.at.checked_sub(began)));
    }
    let starts = group.starts();
    ChaosReport {
        overlaps: starts.iter().filter(|start| start.what == "overlap").count(),
        tokens_rise: starts.is_sorted_by(|earlier, later| earlier.token < later.token),
        starts: starts.len(),
        gaps,
    }
}

impl Group {
    fn start(&self, index: usize) -> Member {
        let id = index.to_string();
        let mut agent = self.scene.soloist(
            &id,
            &format!("agent -f soloist.yaml --lease-duration {}ms", self.lease.as_millis()),
        );
        let agent = self.scene.start(&id, self.scene.through(&self.links[index], &mut agent));
        agent.guard();
        agent
    }

    fn starts(&self) -> Vec<Sighting> {
        self.scene
            .sightings()
            .into_iter()
            .filter(|sighting| ["start", "overlap"].contains(&sighting.what.as_str()))
            .collect()
    }

    /// Waits until the latest copy is running.
    fn running(&self) -> Sighting {
        wait_for("a running copy", || self.starts().pop().filter(|start| is_alive(start.pid)))
    }

    fn suffer(&mut self, fault: Fault, victim: usize, lasts: Duration) {
        let (agent, link, service) =
            (&mut self.agents[victim], &self.links[victim], self.scene.service());
        let copy = self.scene.sightings().pop().filter(|last| last.leader == victim.to_string());
        match fault {
            Fault::Terminate => agent.signal(Signal::SIGTERM),
            Fault::Kill => agent.signal(Signal::SIGKILL),
            Fault::Freeze => agent.signal(Signal::SIGSTOP),
            Fault::KillGuard => agent.signal_guard(Signal::SIGKILL),
            Fault::KillBoth => agent.kill_with_guard(),
            Fault::FreezeBoth => agent.freeze_with_guard(),
            Fault::BlackHole => link.set(|_, _| Fate::Vanish),
            Fault::Delay => link.set(move |_, _| Fate::Delay(lasts / 8)),
            Fault::LostReplies => {
                link.set(|way, _| if way == Way::Reply { Fate::Vanish } else { Fate::Pass })
            }
            Fault::StoreRestart => service.restart(),
            Fault::Wipe => drop(service.admin("FLUSHALL")),
        }
        match fault {
            Fault::Terminate | Fault::Kill | Fault::KillBoth | Fault::KillGuard => {
                if let Some(copy) = copy {
                    crate::wait_until("the victim's copy to end", || !is_alive(copy.pid));
                }
                // Its successor must not have to share the machine with its restart.
                self.running();
                if fault != Fault::KillGuard {
                    self.agents[victim].exit_code();
                    self.agents[victim] = self.start(victim);
                }
            }
            _ => {
                sleep(lasts);
                agent.thaw();
                link.heal();
                // What the fault has set off gets time to show, so that it is counted against it.
                sleep(self.lease / 4);
            }
        }
    }
}
