//! `upjet init` on Go providers, and the example AWS provider, against the real plugin.
//!
//! Most tests need a checkout of provider-upjet-aws, whose path they take from
//! `UPJET_UPSTREAM_AWS`. They run only with `--include-ignored`.

mod examples;
mod life_cycle;
mod own_crds;
mod running;
mod sample;
mod shapes;
mod upstream;
mod whole;

use upjet_core::Mode;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

#[tokio::test]
#[ignore = "needs a checkout of provider-upjet-aws in UPJET_UPSTREAM_AWS"]
async fn kinds_map_to_their_types() -> Result {
    let upstream = upstream::get().await?;
    let table = std::fs::read_to_string(upstream.path.join("kinds.tsv"))?;
    let rows: Vec<Vec<&str>> = table
        .lines()
        .skip(1)
        .map(|line| line.split('\t').collect())
        .collect();
    let mut right = 0;
    for row in &rows {
        let kind = upstream
            .catalog
            .kinds
            .iter()
            .find(|kind| kind.group == row[0] && kind.name == row[1]);
        match kind.map(|kind| (kind.mode, kind.type_name())) {
            Some(found) if found == (Mode::Resource, row[2]) => right += 1,
            Some((_, wrong)) => panic!("{row:?} is {wrong}"),
            None => println!("not mapped: {row:?}"),
        }
    }
    println!("{right} of {} kinds have the right type", rows.len());
    assert!(right > 0 && right * 100 >= rows.len() * 99);
    Ok(())
}
