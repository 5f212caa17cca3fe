// $name, compiled from Python by wgfuse.

$bindings

const wg_stamp = $stamp;
const wg_lanes = ${lanes}u;  // The threads that run each row.
const wg_group_size = ${workgroup_size}u;
const wg_closes_tick = $closes_tick;

var<private> wg_threads: i32;
var<private> wg_fault: i32;  // The first site at which this thread faulted, or -1.

fn $function($thread: i32) {
$body
}

@compute @workgroup_size(wg_group_size)
fn main(
    @builtin(global_invocation_id) id: vec3u,
    @builtin(num_workgroups) groups: vec3u,$builtins
) {
$start    let wg_thread = id.y * groups.x * wg_group_size + id.x;
    let wg_count = $count * wg_lanes;
    // Read before any is tested, so that a thread waits for memory once.
    let done = status.done;
    let stopped = status.progress >= status.stop_at;
    let paused = status.pause & wg_tag_mask;
    let fault = status.fault;
    wg_zero = status.zero;
    if (wg_thread >= wg_count) | (done != 0) {
        return;
    }
    if stopped {
        if wg_closes_tick && wg_thread == 0 {
            wg_stall_tick();
        }
        return;
    }
    // The rest of a tick waits for a kernel that has paused.
    if (paused != 0) & (paused != (wg_stamp & wg_tag_mask)) {
        return;
    }
    // After a fault in this kernel its other threads still run, so the lowest row is reported.
    if (fault != 0) & (fault != wg_stamp) {
        status.done = 1;
        return;
    }
    wg_threads = i32(wg_count);
    wg_fault = -1;
$run}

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
// branches, and WGSL keeps any index harmless. A flag beside the site would save an instruction,
// but NVIDIA's compiler then ties up its few predicates, and a loop can take twice as long.
fn wg_check(failed: bool, site: i32) {
    wg_fault = select(wg_fault, site, failed & (wg_fault < 0));
}
