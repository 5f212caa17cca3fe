// For a kernel in which one workgroup, or several, run each row.

const wg_none = 0x7fffffff;
const wg_forgiven = 2;  // The site of a fault that ends its row quietly.

// What `wg_admit` decides.
const wg_kept_out = -1;
const wg_starting = 0;
const wg_resuming = 1;

var<private> wg_leads: bool;  // Whether this thread is its workgroup's first.
var<private> wg_clock: i32;

// The least that any thread of the workgroup offers. All must call it together.
fn wg_least(offer: i32) -> i32 {
    atomicMin(&wg_offers, offer);
    workgroupBarrier();
    if wg_leads {
        wg_verdict = atomicExchange(&wg_offers, wg_none);
    }
    return workgroupUniformLoad(&wg_verdict);
}

fn wg_all(offer: bool) -> bool {
    return wg_least(i32(offer)) != 0;
}

// A clock stops at its thread's first fault.
fn wg_tick() {
    wg_clock += i32(wg_fault < 0);
}

// Whether this kernel is to run, by the same rules as in thread_entry.wgsl.
fn wg_admit(first: u32) -> i32 {
    let done = status.done;
    let stopped = status.progress >= status.stop_at;
    let paused = status.pause & wg_tag_mask;
    let fault = status.fault;
    if wg_closes_tick & stopped & (done == 0) & (first == 0) {
        wg_stall_tick();
    }
    if (done != 0) | stopped | ((paused != 0) & (paused != (wg_stamp & wg_tag_mask))) {
        return wg_kept_out;
    }
    if (fault != 0) & (fault != wg_stamp) {
        status.done = 1;
        return wg_kept_out;
    }
    return select(wg_starting, wg_resuming, paused != 0);
}

// The time and the lane of the earliest thread that takes part.
fn wg_earliest(takes_part: bool, thread: u32) -> vec2i {
    let time = wg_least(select(wg_none, wg_clock, takes_part));
    let lane = wg_least(select(wg_none, i32(thread % wg_lanes), takes_part & (wg_clock == time)));
    return vec2(time, lane);
}

// The time, the lane and the site of the workgroup's first fault. The site is -1 if it has none.
fn wg_first_fault(thread: u32) -> vec3i {
    if wg_loops_were_cut() {
        wg_fault = 0;
        wg_clock = -wg_none;
    }
    if wg_all(wg_fault < 0) {
        return vec3(wg_none, wg_none, -1);
    }
    let first = wg_earliest(wg_fault >= 0, thread);
    return vec3(first, wg_least(select(wg_none, wg_fault, i32(thread % wg_lanes) == first.y)));
}

// Reports a row's fault, and says whether there was one to report.
fn wg_reported(site: i32, thread: u32) -> bool {
    wg_fault = select(site, -1, site == wg_forgiven);
    return wg_faulted(thread);
}

// Counts a workgroup that is through, and gives the count so far, under the flags of those counted.
fn wg_count_workgroup(flags: u32) -> u32 {
    if flags != 0 {
        atomicOr(&status.finished, flags);
    }
    return atomicAdd(&status.finished, 1u) + 1;
}
