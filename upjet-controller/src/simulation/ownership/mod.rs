//! Seeded stories of day two: keys, names and manifests change under an object, among resources
//! that are not its own. It must never harm one of those, make a second one, or let its own go
//! unsaid.

mod accounts;
mod story;

pub(super) use self::accounts::Accounts;
use self::{
    accounts::Sort,
    story::{Ending, Episode, Story},
};
use super::{chosen_seeds, invariants::Violation};

const SEEDS: std::ops::Range<u64> = 0..600;
const EPISODES: usize = 3;

struct Failure {
    summary: String,
    trace: Vec<String>,
}

fn run(seed: u64) -> Result<(), Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build();
    runtime.expect("a runtime").block_on(async {
        fastrand::seed(seed);
        let sort = Sort::ALL[seed as usize % Sort::ALL.len()];
        let episodes = [(); EPISODES].map(|()| Episode::ALL[fastrand::usize(..Episode::ALL.len())]);
        let ending = Ending::ALL[fastrand::usize(..Ending::ALL.len())];
        let mut story = Story::new(sort, seed);
        play(&mut story, episodes, ending)
            .await
            .map_err(|violation| Failure {
                summary: format!("seed {seed}: {violation:?} in {sort:?} {episodes:?} {ending:?}"),
                trace: story
                    .simulation
                    .world
                    .state()
                    .trace
                    .take()
                    .unwrap_or_default(),
            })
    })
}

async fn play(
    story: &mut Story,
    episodes: [Episode; EPISODES],
    ending: Ending,
) -> Result<(), Violation> {
    story.begin().await?;
    for episode in episodes {
        story.live_through(episode).await?;
    }
    story.end(ending).await
}

#[test]
fn an_object_keeps_its_own_resource_and_harms_no_other() {
    let seeds = chosen_seeds().unwrap_or(SEEDS);
    let failures: Vec<_> = seeds.filter_map(|seed| run(seed).err()).collect();
    if let Some(shortest) = failures.iter().min_by_key(|failure| failure.trace.len()) {
        let summaries: Vec<_> = failures.iter().take(40).map(|it| &*it.summary).collect();
        panic!(
            "{} stories failed\n{}\ntrace of {}:\n{}",
            failures.len(),
            summaries.join("\n"),
            shortest.summary,
            shortest.trace.join("\n")
        );
    }
}
