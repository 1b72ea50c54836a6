//! Ends what an earlier run of the bot left behind.

use std::path::Path;

use super::internal::{Marker, SiteOp};
use super::launcher::Launcher;
use super::site::SIDE_SUFFIX;
use super::{Error, container};
use crate::config::RunsIn;

/// Ends the processes and containers that an earlier run of this bot left. Call it before starting any.
///
/// Every place is tried, and the first error is returned.
pub async fn sweep<'a>(bot: &str, binary: &Path, places: impl IntoIterator<Item = &'a RunsIn>) -> Result<(), Error> {
    let sweeps = distinct(places).into_iter().map(|place| sweep_in(bot, binary, place));
    futures_util::future::join_all(sweeps).await.into_iter().collect()
}

/// Like [`sweep`], but only for the sites whose names `is_wanted` accepts.
pub async fn sweep_sites<'a>(
    bot: &str,
    binary: &Path,
    places: impl IntoIterator<Item = &'a RunsIn>,
    is_wanted: &(dyn Fn(&str) -> bool + Sync),
) -> Result<(), Error> {
    let sweeps = distinct(places).into_iter().map(|place| sweep_sites_in(bot, binary, place, is_wanted));
    futures_util::future::join_all(sweeps).await.into_iter().collect()
}

fn distinct<'a>(places: impl IntoIterator<Item = &'a RunsIn>) -> Vec<&'a RunsIn> {
    let mut distinct = Vec::new();
    for place in places {
        if !distinct.contains(&place) {
            distinct.push(place);
        }
    }
    distinct
}

async fn sweep_sites_in(
    bot: &str,
    binary: &Path,
    place: &RunsIn,
    is_wanted: &(dyn Fn(&str) -> bool + Sync),
) -> Result<(), Error> {
    let launcher = match place {
        RunsIn::Container(settings) => return container::sweep_sites(settings, bot, is_wanted).await,
        RunsIn::Local { user } => Launcher::local(binary, user.as_deref()),
    };
    let marker = Marker::of_bot(bot);
    let mut names: Vec<String> = launcher.call(SiteOp::ListMarked { marker: marker.clone() }).await?;
    names.retain(|name| is_wanted(name.trim_end_matches(SIDE_SUFFIX)));
    let sweeps = names.iter().map(|name| launcher.call::<()>(SiteOp::Sweep { marker: marker.join(name) }));
    futures_util::future::join_all(sweeps).await.into_iter().collect()
}

async fn sweep_in(bot: &str, binary: &Path, place: &RunsIn) -> Result<(), Error> {
    match place {
        RunsIn::Container(settings) => container::sweep(settings, bot).await,
        RunsIn::Local { user } => {
            Launcher::local(binary, user.as_deref()).call(SiteOp::Sweep { marker: Marker::of_bot(bot) }).await
        }
    }
}
