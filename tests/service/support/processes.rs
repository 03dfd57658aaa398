//! Watching the processes that tools start.

use super::eventually;

/// The state and the parent of a process.
fn status(pid: i32) -> Option<(char, i32)> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = stat.rsplit_once(") ")?.1.split(' ');
    Some((fields.next()?.parse().ok()?, fields.next()?.parse().ok()?))
}

pub fn is_running(pid: i32) -> bool {
    status(pid).is_some_and(|(state, _)| state != 'Z')
}

/// Children first, each followed by its own descendants.
pub fn descendants(ancestor: i32) -> Vec<i32> {
    let all = std::fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let children = all.filter(|pid| status(*pid).is_some_and(|(_, parent)| parent == ancestor));
    children.flat_map(|child| std::iter::once(child).chain(descendants(child))).collect()
}

pub async fn until_gone(pids: &[i32]) {
    eventually(&format!("{pids:?} have ended"), async || (!pids.iter().copied().any(is_running)).then_some(())).await;
}
