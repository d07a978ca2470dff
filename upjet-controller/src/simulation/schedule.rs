//! One schedule: a story and its faults, all drawn from a seed.

use std::{sync::LazyLock, time::Duration};

use upjet_core::{Catalog, Hooks};

use super::{
    api::Sabotage,
    cluster::Simulation,
    faults::{Call, Fault, Side},
    invariants::Violation,
    kinds::Model,
    replica::POLL,
    user::Action,
    world::World,
};

/// About how many steps of I/O an action leads to.
const STEPS_PER_ACTION: usize = 26;
/// How many polls the controller gets to fall silent.
const PATIENCE: usize = 12;

pub(super) struct Report {
    pub model: Model,
    pub violation: Option<Violation>,
    pub struck: Vec<(Call, Side, Fault)>,
    pub trace: Vec<String>,
}

pub(super) fn run(seed: u64, sabotage: Option<Sabotage>, traced: bool) -> Report {
    static CATALOGS: LazyLock<[Catalog; Model::ALL.len()]> = LazyLock::new(|| {
        Model::ALL.map(|model| model.catalog(0, model.settings(), Hooks::default()))
    });
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build();
    runtime.expect("a runtime").block_on(async {
        // The controller's own jitter.
        fastrand::seed(seed);
        let position = seed as usize % Model::ALL.len();
        let world = World::new(Model::ALL[position], seed);
        world.state().sabotage = sabotage;
        world.state().resends = seed.is_multiple_of(2);
        world.state().trace = traced.then(Vec::new);
        let mut simulation = Simulation::new(world.clone(), CATALOGS[position].clone());
        simulation.draw();
        world.state().scripted = Some(aimed_fault(seed as usize / Model::ALL.len()));
        let end = simulation.play().await;
        let mut state = world.state();
        Report {
            model: world.model,
            violation: state.violation.or(end.err()),
            struck: std::mem::take(&mut state.struck),
            trace: state.trace.take().unwrap_or_default(),
        }
    })
}

/// Goes through every fault on either side of every call, so that none is left to chance.
fn aimed_fault(turn: usize) -> (Call, Side, Fault) {
    let fault = Fault::ALL[turn % Fault::ALL.len()];
    let turn = turn / Fault::ALL.len();
    (
        Call::ALL[turn / 2 % Call::ALL.len()],
        [Side::Before, Side::After][turn % 2],
        fault,
    )
}

impl Simulation {
    fn draw(&mut self) {
        use Action::*;
        let state = &mut *self.world.state();
        let story = &mut self.user.story;
        let rng = &mut state.rng;
        story.push_back(Create);
        for _ in 0..[0, 1, 1, 2][rng.usize(..4)] {
            story.extend(rng.choice([Resize, Rotate, Move, Move, Move, Drift, Vanish]));
        }
        story.extend((rng.u8(..5) < 2).then_some(Delete));

        // Later faults come soon after the first, while the controller is still recovering.
        let mut step = rng.usize(1..=STEPS_PER_ACTION * story.len());
        for _ in 0..rng.usize(1..=3) {
            state.fault_steps.push(step);
            step += rng.usize(1..=16);
        }
        state.prompt_watch = rng.bool();
        state.cloud.lag = Duration::from_secs(if rng.u8(..6) == 0 { 2 } else { 0 });
    }

    async fn play(&mut self) -> Result<(), Violation> {
        while !self.user.story.is_empty() {
            self.act();
            self.run_for(self.world.some_time()).await;
            if self.world.one_in(2) && self.follow_instructions() {
                self.run_for(self.world.some_time()).await;
            }
        }
        self.world.state().fault_steps.clear();
        self.world.state().scripted = None;
        self.fall_silent().await?;
        self.check_end()?;
        if self.world.one_in(4) {
            self.restart();
            self.is_silent_for(Duration::from_secs(1))
                .await
                .then_some(())
                .ok_or(Violation::NeverSilent)?;
        }
        Ok(())
    }

    /// Runs until a whole poll passes without a write.
    async fn fall_silent(&mut self) -> Result<(), Violation> {
        for _ in 0..PATIENCE {
            if self.follow_instructions() {
                self.run_for(Duration::from_millis(100)).await;
                continue;
            }
            let was_calm = self.is_calm();
            if self.is_silent_for(POLL.mul_f64(1.06)).await && was_calm {
                return Ok(());
            }
        }
        Err(Violation::NeverSilent)
    }

    async fn is_silent_for(&mut self, time: Duration) -> bool {
        let writes = self.world.state().writes.len();
        self.run_for(time).await;
        self.world.state().writes.len() == writes
    }
}
