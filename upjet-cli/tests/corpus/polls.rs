//! When each object was last reconciled by a provider in this process, as its spans tell.

use std::{
    collections::BTreeMap,
    fmt::Debug,
    sync::{LazyLock, Mutex},
    time::Instant,
};

use serde_json::Value as Json;
use tracing::{Subscriber, field::Field, span};
use tracing_subscriber::{
    Layer,
    filter::filter_fn,
    layer::{Context, SubscriberExt},
    registry::LookupSpan,
    util::SubscriberInitExt,
};
use upjet_testkit::eventually;

use crate::Result;

/// By kind and name, when the last finished reconcile began.
static BEGAN: LazyLock<Mutex<BTreeMap<[String; 2], Instant>>> = LazyLock::new(|| {
    tracing_subscriber::registry()
        .with(Recorder.with_filter(filter_fn(|it| it.name() == "reconcile")))
        .init();
    Mutex::default()
});

/// Waits until each of `objects` has been through a whole reconcile that began after this call.
pub(crate) async fn poll_of_each(objects: &[Json]) -> Result {
    LazyLock::force(&BEGAN);
    let start = Instant::now();
    let key = |it: &Json| [&it["kind"], &it["metadata"]["name"]].map(Json::to_string);
    let is_due = |key: &[String; 2]| {
        BEGAN
            .lock()
            .unwrap()
            .get(key)
            .is_none_or(|began| *began < start)
    };
    let probe = || async {
        objects
            .iter()
            .map(key)
            .find(is_due)
            .map_or(Ok(()), |key| Err(key.join(" ")))
    };
    Ok(eventually("a poll of each object", probe).await?)
}

struct Recorder;

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Recorder {
    fn on_new_span(&self, fields: &span::Attributes, id: &span::Id, context: Context<S>) {
        let [mut kind, mut name] = [String::new(), String::new()];
        fields.record(&mut |field: &Field, value: &dyn Debug| match field.name() {
            "kind" => kind = format!("\"{value:?}\""),
            "object_name" => name = format!("{value:?}"),
            _ => {}
        });
        context
            .span(id)
            .unwrap()
            .extensions_mut()
            .insert(([kind, name], Instant::now()));
    }

    fn on_close(&self, id: span::Id, context: Context<S>) {
        BEGAN.lock().unwrap().extend(
            context
                .span(&id)
                .unwrap()
                .extensions_mut()
                .remove::<([String; 2], Instant)>(),
        );
    }
}
