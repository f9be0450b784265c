use fastrand::Rng;

use super::*;

fn name(node: usize) -> String {
    format!("n{node:03}")
}

/// Searches to the end, checks that each round keeps the rules, and gives the rounds too.
fn search(
    count: usize,
    options: &Options,
    mut run: impl FnMut(&[String]) -> Outcome,
) -> (Verdict, Vec<Vec<Group>>) {
    let (mut planner, mut rounds) =
        (Planner::new((0..count).map(name), options).unwrap(), Vec::new());
    while let Some(round) = planner.next_round() {
        let used: Vec<_> = round.iter().flat_map(Group::nodes).collect();
        assert_eq!(used.iter().collect::<BTreeSet<_>>().len(), used.len(), "groups overlap");
        assert!(
            round.len() <= options.parallel
                && round.iter().all(|group| group.nodes.len() >= options.min_nodes)
        );
        round.iter().for_each(|group| planner.record(group, &run(group.nodes())));
        rounds.push(round);
    }
    let verdict = planner.verdict();
    assert_eq!(verdict.faulty.len() + verdict.healthy.len() + verdict.inconclusive.len(), count);
    (verdict, rounds)
}

fn failed_if(is_bad: bool) -> Outcome {
    if is_bad { Outcome::Failed } else { Outcome::Passed }
}

#[derive(Debug)]
struct Faults {
    count: usize,
    nodes: Vec<String>,
    links: Vec<(String, String)>,
}

impl Faults {
    fn random(rng: &mut Rng, count: usize) -> Self {
        let mut all: Vec<_> = (0..count).map(name).collect();
        rng.shuffle(&mut all);
        let (nodes, good) = all.split_at_mut(rng.usize(0..=4));
        nodes.sort();
        let ends = good.first_chunk().filter(|_| rng.bool());
        let links = ends.map(|[a, b]| (a.clone().min(b.clone()), a.clone().max(b.clone())));
        Self { count, nodes: nodes.to_vec(), links: Vec::from_iter(links) }
    }

    fn are_in(&self, group: &[String]) -> bool {
        self.nodes.iter().any(|node| group.contains(node))
            || self.links.iter().any(|(a, b)| group.contains(a) && group.contains(b))
    }

    fn check(&self, options: &Options, good_needed: usize) {
        let (verdict, _) = search(self.count, options, |group| failed_if(self.are_in(group)));
        let story = format!("{self:?} {options:?} {verdict:?}");
        assert!(verdict.faulty.iter().all(|node| self.nodes.contains(node)), "{story}");
        assert!(verdict.links.iter().all(|link| self.links.contains(link)), "{story}");
        assert!(verdict.healthy.iter().all(|node| !self.nodes.contains(node)), "{story}");
        let is_exact = (&verdict.faulty, &verdict.links) == (&self.nodes, &self.links);
        assert!(is_exact || !verdict.inconclusive.is_empty(), "{story}");
        if self.count - self.nodes.len() >= good_needed + self.links.len() {
            assert!(is_exact && verdict.inconclusive.is_empty(), "{story}");
        }
    }
}

#[test]
fn every_small_case_is_named_exactly_where_two_nodes_can_pass() {
    for count in 4..=8 {
        for mask in (0u32..1 << count).filter(|mask| mask.count_ones() <= 4) {
            let (bad, good): (Vec<_>, Vec<_>) = (0..count).partition(|node| mask >> node & 1 == 1);
            let pairs = good.iter().flat_map(|a| {
                good.iter().filter(move |b| a < *b).map(move |b| vec![(name(*a), name(*b))])
            });
            for links in pairs.chain([Vec::new()]) {
                Faults { count, nodes: bad.iter().copied().map(name).collect(), links }
                    .check(&Options::default(), 2);
            }
        }
    }
}

#[test]
fn random_faults_among_up_to_256_nodes_are_named_exactly() {
    for seed in 0..400 {
        let mut rng = Rng::with_seed(seed);
        let most = if seed % 4 == 0 { 256 } else { 24 };
        let count = rng.usize(4..=most);
        let (faults, mut options) = (Faults::random(&mut rng, count), Options::default());
        faults.check(&options, 2);
        options.parallel = rng.usize(1..8);
        options.topology =
            (0..count).map(|node| (name(node), rng.usize(0..4).to_string())).collect();
        faults.check(&options, 2);
        options.min_nodes = rng.usize(1..=4);
        faults.check(&options, options.min_nodes * options.min_nodes + 1);
    }
}

#[test]
fn one_bad_node_takes_at_most_log_n_plus_two_rounds() {
    let mut rng = Rng::with_seed(1);
    for count in 4..=256usize {
        let choices =
            if count <= 33 { (0..count).collect() } else { vec![0, rng.usize(..count), count - 1] };
        for bad in choices.into_iter().map(name) {
            let (verdict, rounds) =
                search(count, &Options::default(), |group| failed_if(group.contains(&bad)));
            assert_eq!((verdict.faulty, verdict.healthy.len()), (vec![bad], count - 1));
            assert!(
                rounds.len() <= count.next_power_of_two().ilog2() as usize + 2,
                "{count}: {rounds:?}"
            );
        }
    }
}

#[test]
fn a_failure_that_nothing_explains_is_inconclusive() {
    for count in [4, 9, 256] {
        let mut is_first = true;
        let once = search(count, &Options::default(), |_| failed_if(std::mem::take(&mut is_first)));
        let always = search(count, &Options::default(), |_| Outcome::Failed);
        let when_large =
            search(count, &Options::default(), |group| failed_if(group.len() == count));
        for (verdict, rounds) in [once, always, when_large] {
            assert_eq!((verdict.inconclusive.len(), verdict.links.len()), (count, 0));
            assert!(rounds.len() < 20, "{} rounds", rounds.len());
        }
    }
}

#[test]
fn repeats_catch_a_flaky_node_and_without_them_no_good_node_is_accused() {
    for seed in 0..100 {
        let (mut rng, bad) = (Rng::with_seed(seed), name(seed as usize % 16));
        let mut has_failed = false;
        let (verdict, _) = search(16, &Options::default(), |group| {
            let fails = group.contains(&bad) && rng.bool();
            has_failed |= fails;
            failed_if(fails)
        });
        assert!(verdict.faulty.iter().all(|node| *node == bad));
        assert_eq!(has_failed, verdict.healthy.len() < 16 || !verdict.links.is_empty());

        let mut runs = 0;
        let (verdict, _) = search(16, &Options { repeat: 3, ..Options::default() }, |group| {
            runs += usize::from(group.contains(&bad));
            failed_if(group.contains(&bad) && runs % 3 == 0)
        });
        assert_eq!((verdict.faulty, verdict.healthy.len()), (vec![bad], 15));
    }
}

#[test]
fn a_node_that_cannot_be_used_is_not_accused_and_hides_no_other() {
    let (absent, bad) = (name(2), name(5));
    let (verdict, _) = search(8, &Options::default(), |group| match group.contains(&absent) {
        true => Outcome::NotRun(vec![absent.clone()]),
        false => failed_if(group.contains(&bad)),
    });
    assert_eq!((verdict.faulty, verdict.inconclusive), (vec![bad], vec![absent]));
    let (verdict, rounds) = search(8, &Options::default(), |_| Outcome::NotRun(Vec::new()));
    assert_eq!((verdict.inconclusive.len(), rounds.len()), (8, 2));
}

#[test]
fn racks_are_screened_apart_and_then_together() {
    let topology =
        "abababc".chars().enumerate().map(|(node, rack)| (name(node), rack.to_string())).collect();
    let (verdict, rounds) =
        search(7, &Options { topology, ..Options::default() }, |_| Outcome::Passed);
    let group = |nodes: &[usize]| Group { nodes: nodes.iter().copied().map(name).collect() };
    assert_eq!(
        rounds,
        [vec![group(&[0, 2, 4]), group(&[1, 3, 5, 6])], vec![group(&[0, 1, 2, 3, 4, 5, 6])]]
    );
    assert_eq!(verdict.healthy.len(), 7);
    assert_eq!(Planner::new(["a", "a"], &Options::default()).err(), Some(Error::TooFewNodes(1, 2)));
}

#[test]
fn a_job_that_breaks_on_the_way_accuses_nobody() {
    for (count, working_run) in (4..20).flat_map(|count| (1..3).map(move |run| (count, run))) {
        let mut runs = 0..;
        let (verdict, _) =
            search(count, &Options::default(), |_| failed_if(runs.next() != Some(working_run)));
        assert!(
            verdict.healthy.len() < count && verdict.faulty.is_empty() && verdict.links.is_empty(),
            "{verdict:?}"
        );
    }
}
