//! The entry point.

use std::{fmt, future, sync::Arc, time::Duration};

use kube::Client;
use tokio_util::sync::CancellationToken;

use crate::{
    Ending, Error, Event, Manifest, Report, Set,
    id::is_dns_label,
    ledger::{Ledger, Listener},
    run::Run,
};

/// Applies, deletes and awaits manifests on one cluster.
///
/// Each method returns a [`Report`] even if objects failed or time ran out, so check
/// [`Report::succeeded`]. An [`Error`] about the input comes before any write.
#[derive(Clone)]
pub struct Applier {
    client: Client,
    namespace: String,
    timeout: Option<Duration>,
    dry_run: bool,
    cancel: CancellationToken,
    listener: Arc<Listener>,
}

enum Job<'a> {
    Apply(Option<&'a Set>),
    Delete,
    Wait,
}

impl Applier {
    /// An applier that uses the client's default namespace and waits for as long as it takes.
    pub fn new(client: Client) -> Self {
        let namespace = client.default_namespace().to_owned();
        Self {
            client,
            namespace,
            timeout: None,
            dry_run: false,
            cancel: CancellationToken::new(),
            listener: Arc::new(|_| {}),
        }
    }

    /// The namespace of sets, and of namespaced objects that name none.
    #[must_use]
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.namespace = namespace.into();
        self
    }

    /// Bounds each run as a whole, its writes included.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Has the server check each write without storing it.
    ///
    /// No wait follows a dry run. It has no effect on [`wait`](Self::wait).
    #[must_use]
    pub fn dry_run(mut self, dry_run: bool) -> Self {
        self.dry_run = dry_run;
        self
    }

    /// Ends a run, with a report, when `token` is cancelled. What was written stays.
    #[must_use]
    pub fn cancel_on(mut self, token: CancellationToken) -> Self {
        self.cancel = token;
        self
    }

    /// Calls `listener`, which must not block, with each event.
    ///
    /// Outside a dry run, every object gets at least one [`Wait`](crate::Action::Wait) event. The
    /// events of writes, and each object's first wait event, come in an order that depends only on
    /// the objects' identities. Later events follow the changes in the cluster.
    #[must_use]
    pub fn on_event(mut self, listener: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        self.listener = Arc::new(listener);
        self
    }

    /// Applies the manifests by server-side apply, Namespaces and CRDs first, and waits until they
    /// are ready.
    ///
    /// It takes over the fields that they set from other field managers.
    pub async fn apply(&self, manifests: &[Manifest]) -> Result<Report, Error> {
        self.run(manifests, Job::Apply(None)).await
    }

    /// As [`apply`](Self::apply), but records the objects as members of `set`, and prunes if the
    /// set asks for that.
    pub async fn apply_set(&self, set: &Set, manifests: &[Manifest]) -> Result<Report, Error> {
        self.run(manifests, Job::Apply(Some(set))).await
    }

    /// Deletes the manifests' objects, Namespaces and CRDs last, and waits until they are gone.
    pub async fn delete(&self, manifests: &[Manifest]) -> Result<Report, Error> {
        self.run(manifests, Job::Delete).await
    }

    /// Waits until the manifests' objects exist and are ready. It writes nothing.
    pub async fn wait(&self, manifests: &[Manifest]) -> Result<Report, Error> {
        self.run(manifests, Job::Wait).await
    }

    async fn run(&self, manifests: &[Manifest], job: Job<'_>) -> Result<Report, Error> {
        if manifests.is_empty() {
            return Err(Error::Empty);
        }
        if !is_dns_label(&self.namespace) {
            return Err(Error::InvalidName {
                what: "namespace",
                name: self.namespace.clone(),
            });
        }
        let ledger = Ledger::new(&*self.listener, self.dry_run);
        let mut run = Run {
            client: &self.client,
            namespace: &self.namespace,
            dry_run: self.dry_run,
            ledger,
        };
        let work = async {
            match job {
                Job::Apply(set) => run.apply(manifests, set).await,
                Job::Delete => run.delete(manifests).await,
                Job::Wait => run.wait(manifests).await,
            }
        };
        let (ending, outcome) = tokio::select! {
            biased;
            () = self.cancel.cancelled() => (Ending::Cancelled, Ok(())),
            outcome = work => (Ending::Finished, outcome),
            () = self.expiry() => (Ending::TimedOut, Ok(())),
        };
        let report = run.ledger.close(ending);
        outcome.map(|()| report)
    }

    async fn expiry(&self) {
        match self.timeout {
            Some(timeout) => tokio::time::sleep(timeout).await,
            None => future::pending().await,
        }
    }
}

impl fmt::Debug for Applier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Applier")
            .field("namespace", &self.namespace)
            .field("timeout", &self.timeout)
            .field("dry_run", &self.dry_run)
            .finish_non_exhaustive()
    }
}
