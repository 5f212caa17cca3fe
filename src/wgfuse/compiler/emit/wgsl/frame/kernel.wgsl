// $name, compiled from Python by wgfuse.

$bindings

const wg_stamp = $stamp;
const wg_lanes = ${lanes}u;  // The threads that run each row.
const wg_shuffling = ${shuffling}u;  // The neighbours among them that exchange numbers.
const wg_group_size = ${workgroup_size}u;
const wg_closes_tick = $closes_tick;

var<private> wg_threads: i32;
var<private> wg_fault: i32;  // The first site at which this thread faulted, or -1.

fn $function($thread: i32) {
$body
}
$entry
// Records this thread's fault, if it has one.
fn wg_faulted(thread: u32) -> bool {
    if wg_loops_were_cut() {
        wg_fault = 0;
    }
    if wg_fault >= 0 {
        status.fault = wg_stamp;
        atomicMax(&status.faults[wg_fault], ~(thread / wg_lanes));
    }
    return wg_fault >= 0;
}

// A thread runs on after a fault, at most until its fuel is spent. That keeps checks free of
// branches, and a clamp keeps an index harmless. A flag beside the site would save an instruction,
// but NVIDIA's compiler then ties up its few predicates, and a loop can take twice as long.
fn wg_check(failed: bool, site: i32) {
    wg_fault = select(wg_fault, site, failed & (wg_fault < 0));
}
