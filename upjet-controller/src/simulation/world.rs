//! What outlives a process: the API server, the cloud, the clock and the dice.

use std::{fmt::Arguments, sync::Arc};

use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;

use super::{
    api::Sabotage,
    cloud::Cloud,
    faults::{Call, Fault, Side},
    invariants::Violation,
    kinds::Model,
    ownership::Accounts,
};
use crate::{
    clock::Clock,
    cluster::api::{ApiError, Verb, in_memory::InMemoryApi},
};

/// No schedule comes near this many steps unless the controller spins.
const MAX_STEPS: usize = 20_000;

pub(super) struct World {
    pub model: Model,
    pub api: InMemoryApi,
    pub clock: Clock,
    state: Mutex<State>,
}

pub(super) struct State {
    pub rng: fastrand::Rng,
    pub cloud: Cloud,
    /// The cloud of the stories about ownership.
    pub accounts: Accounts,
    /// The replica that may start work.
    pub owner: Option<usize>,
    /// The steps at which faults are yet to strike.
    pub fault_steps: Vec<usize>,
    /// A fault for the next step of this kind.
    pub scripted: Option<(Call, Side, Fault)>,
    /// The faults that have struck.
    pub struck: Vec<(Call, Side, Fault)>,
    /// A fault for the simulation to carry out before the process goes on.
    pub raised: Option<Fault>,
    /// Watch events arrive in the middle of a reconcile, and not only while it waits.
    pub prompt_watch: bool,
    /// A request that took effect and timed out is sent again, as kube's client does.
    pub resends: bool,
    /// The API server's answer to a request that it does not admit.
    pub refusal: fn(Call, &Verb) -> Option<ApiError>,
    pub sabotage: Option<Sabotage>,
    /// Every request that could change the cluster or the cloud.
    pub writes: Vec<Call>,
    /// As `Reason: message`.
    pub events: Vec<String>,
    pub violation: Option<Violation>,
    /// What happened, if anyone asked.
    pub trace: Option<Vec<String>>,
    steps: usize,
    began: Instant,
}

impl World {
    pub(super) fn new(model: Model, seed: u64) -> Arc<Self> {
        let began = Instant::now();
        let clock = Clock::new(move || Timestamp::constant(1_800_000_000, 0) + began.elapsed());
        let state = State {
            rng: fastrand::Rng::with_seed(seed),
            cloud: Cloud::default(),
            accounts: Accounts::default(),
            owner: None,
            fault_steps: Vec::new(),
            scripted: None,
            struck: Vec::new(),
            raised: None,
            prompt_watch: false,
            resends: false,
            refusal: |_, _| None,
            sabotage: None,
            writes: Vec::new(),
            events: Vec::new(),
            violation: None,
            trace: None,
            steps: 0,
            began,
        };
        Arc::new(Self {
            model,
            api: InMemoryApi::new(clock.clone()),
            clock,
            state: Mutex::new(state),
        })
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub(super) fn one_in(&self, chances: u8) -> bool {
        self.state().rng.u8(..chances) == 0
    }
}

impl State {
    /// Counts a step. Returns its fault, and whether the simulation wants a turn.
    pub(super) fn draw_fault(
        &mut self,
        replica: usize,
        call: Call,
        side: Side,
    ) -> (Option<Fault>, bool) {
        self.steps += 1;
        self.require(self.steps < MAX_STEPS, Violation::NeverSilent);
        let fault = self
            .fault_steps
            .contains(&self.steps)
            .then(|| Fault::ALL[self.rng.usize(..Fault::ALL.len())]);
        let fault = fault.or(self
            .scripted
            .take_if(|it| (it.0, it.1) == (call, side))
            .map(|it| it.2));
        if let Some(fault) = fault {
            self.note(format_args!(
                "replica {replica}: FAULT {fault:?} {side:?} {call:?}"
            ));
            self.struck.push((call, side, fault));
        }
        (
            fault,
            self.violation.is_some() || (self.prompt_watch && side == Side::Before),
        )
    }

    pub(super) fn require(&mut self, holds: bool, otherwise: Violation) {
        if !holds && self.violation.is_none() {
            self.note(format_args!("VIOLATION {otherwise:?}"));
            self.violation = Some(otherwise);
        }
    }

    pub(super) fn note(&mut self, what: Arguments) {
        if let Some(trace) = &mut self.trace {
            trace.push(format!("{:8.2} {what}", self.began.elapsed().as_secs_f64()));
        }
    }
}
