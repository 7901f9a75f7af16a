//! A baseline in the object store: its outline, and its content in packs that are named by the digests in them.
//!
//! Content is sorted into packs by its digest. So one changed file makes one new pack, and a worker fetches only that.

use crate::bus::Bus;
use crate::{Outcome, blocking, unusable};
use gate_snapshot::{
    Baseline, Digest, Entry, Outline, RelPath, Tree, TreeId, TreeStore, open_file, write_content,
};
use std::collections::BTreeMap;
use std::io::{BufReader, BufWriter, Read, Write};
use std::sync::Arc;
use tokio::runtime::Handle;

const FILES_IN_A_PACK: usize = 256;

type Pack = BTreeMap<Digest, RelPath>;

fn packs_of(outline: &Outline) -> Vec<(String, Pack)> {
    let files = outline.entries().filter_map(|(path, entry)| {
        if let Entry::File { digest, .. } = entry { Some((*digest, path.clone())) } else { None }
    });
    let content: Pack = files.collect();
    let (count, mut packs) =
        ((content.len() / FILES_IN_A_PACK).next_power_of_two(), BTreeMap::<usize, Pack>::new());
    for (digest, path) in content {
        packs
            .entry(usize::from(u16::from_be_bytes([digest.0[0], digest.0[1]])) % count)
            .or_default()
            .insert(digest, path);
    }
    let name = |pack: &Pack| {
        format!(
            "pack-{}",
            Digest::of(pack.keys().flat_map(|digest| digest.0).collect::<Vec<u8>>()).hex()
        )
    };
    packs.into_values().map(|pack| (name(&pack), pack)).collect()
}

/// Puts what the object store lacks of `tree`. With `anew`, all of it, since a worker could not use what is there.
pub(crate) async fn publish(bus: &Bus, tree: &Arc<Baseline>, anew: bool) -> Outcome {
    let outline = Outline::of(tree);
    for (name, pack) in packs_of(&outline) {
        if anew || !bus.has(&name).await? {
            let (tree, mut file) = (Arc::clone(tree), BufWriter::new(bus.new_file()?));
            let write = move || {
                pack.iter().try_for_each(|(digest, path)| {
                    write_content(&mut file, *digest, open_file(&tree.files(), path)?)
                })?;
                Ok(file.into_inner().map_err(std::io::Error::from)?)
            };
            bus.put(&name, blocking(write).await?).await?;
        }
    }
    let name = format!("tree-{}", tree.id());
    if anew || !bus.has(&name).await? {
        let mut file = bus.new_file()?;
        file.write_all(&postcard::to_stdvec(&outline).map_err(unusable)?)?;
        bus.put(&name, file).await?;
    }
    Ok(())
}

/// `like` is a tree at hand that may share most of its files. Call it off the runtime's threads.
pub(crate) fn fetch(
    bus: &Bus,
    runtime: &Handle,
    trees: &TreeStore,
    id: &TreeId,
    like: Option<Arc<Baseline>>,
) -> Outcome<Arc<Baseline>> {
    let mut bytes = Vec::new();
    runtime.block_on(bus.get(&format!("tree-{id}")))?.read_to_end(&mut bytes)?;
    let outline = postcard::from_bytes(&bytes).ok().filter(|outline: &Outline| outline.id() == *id);
    let outline = outline.ok_or_else(|| unusable(format!("the outline of {id} is damaged")))?;
    let delta = like.as_deref().map(Outline::of).unwrap_or_default().delta_to(&outline);
    let mut arrival = trees.expect_baseline(like, delta)?;
    for (name, pack) in packs_of(&outline) {
        if pack.keys().any(|digest| arrival.lacking().contains(digest)) {
            arrival.take_all(BufReader::new(runtime.block_on(bus.get(&name))?))?;
        }
    }
    let tree = arrival.into_baseline()?;
    if tree.id() == id {
        Ok(tree)
    } else {
        Err(unusable(format!("the outline of {id} is that of {}", tree.manifest().digest())))
    }
}
