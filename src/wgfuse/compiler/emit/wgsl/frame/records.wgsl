// How the workgroups of a row keep in step from one dispatch to the next.
//
// None ever waits for another. At a barrier each pauses, and it goes on only if the last dispatch
// left none busy. Each keeps a record in scratch of how it stopped, and of its first fault. Such a
// fault stands once no lane of the row is still at an earlier time. If the row has several
// workgroups, a dispatch that does nothing else looks for that, so that no record changes meanwhile.

// The words of a record. Only the first workgroup's has the mode.
const wg_state = 0u;
const wg_fault_at = 1u;  // A time and a lane.
const wg_site = 3u;
const wg_busy_at = 4u;  // The time and the lane of its earliest thread.
const wg_mode = 6u;

// States.
const wg_through = 0u;
const wg_waiting = 1u;
const wg_busy = 2u;

// Modes.
const wg_pass_barriers = 0u;
const wg_hold_at_barriers = 1u;
const wg_settle_faults = 2u;

// What `wg_place_for` gives, if not a place.
const wg_stays = -4;
const wg_settles = -2;
const wg_is_over = -3;

const wg_any_busy = 0x20000000u;
const wg_any_unsettled = 0x10000000u;
const wg_unsettled = 0xfffefffeu;  // The bookmark of a thread that is through, but for a fault.

struct wg_Record {
    state: u32,
    fault: vec2i,
    site: i32,
}

var<private> wg_waits: bool;
// Only a workgroup's first thread has these.
var<private> wg_own: wg_Record;
var<private> wg_last_mode: u32;
var<private> wg_resumed: bool;

fn wg_wait(place: u32, share: f32) {
    wg_pause(place, share);
    wg_waits = true;
}

fn wg_record(first: u32) -> u32 {
    return 2 * u32(wg_threads) + first;
}

fn wg_moment(at: u32) -> vec2i {
    return vec2(i32(scratch[at]), i32(scratch[at + 1]));
}

fn wg_set_moment(at: u32, moment: vec2i) {
    scratch[at] = u32(moment.x);
    scratch[at + 1] = u32(moment.y);
}

fn wg_before(a: vec2i, b: vec2i) -> bool {
    return (a.x < b.x) | ((a.x == b.x) & (a.y < b.y));
}

// Where a workgroup is to go on from. A bit above the place says that its clocks were saved.
fn wg_place_for(first: u32) -> i32 {
    // Read before any is tested, so that the thread waits for memory once.
    let bookmark = scratch[first];
    let record = wg_record(first);
    let site = i32(scratch[record + wg_site]);
    wg_own = wg_Record(scratch[record + wg_state], wg_moment(record + wg_fault_at), site);
    wg_last_mode = scratch[wg_record(0) + wg_mode];
    let admitted = wg_admit(first);
    wg_resumed = admitted == wg_resuming;
    if admitted == wg_kept_out {
        return wg_kept_out;
    }
    if (wg_resumed & (bookmark == wg_ended)) || wg_lower_thread_faulted(first) {
        return wg_is_over;
    }
    if !wg_resumed {
        wg_own = wg_Record(wg_through, vec2(wg_none), -1);
        return 0;
    }
    if wg_last_mode == wg_settle_faults {
        return wg_settles;
    }
    let held = (wg_own.state == wg_waiting) & (wg_last_mode == wg_hold_at_barriers);
    if held | (wg_own.state == wg_through) {
        return wg_stays;
    }
    return i32(bookmark & 0xffff) | select(0, 0x10000, wg_own.state == wg_busy);
}

// All threads call this once the function has returned.
fn wg_note_slice(first: u32, thread: u32) {
    let record = wg_record(first);
    let paused = select(wg_busy, wg_waiting, wg_waits);
    wg_own.state = select(paused, wg_through, wg_bookmark == wg_ended);
    if !wg_all((wg_own.state != wg_busy) & (wg_fault < 0) & !wg_loops_were_cut()) {
        let fault = wg_first_fault(thread);
        let earliest = wg_earliest(true, thread);
        scratch[u32(wg_threads) + thread] = u32(wg_clock);
        if wg_leads {
            wg_set_moment(record + wg_busy_at, earliest);
            if wg_before(fault.xy, wg_own.fault) {
                wg_own = wg_Record(wg_own.state, fault.xy, fault.z);
            }
        }
    }
    if wg_leads {
        scratch[record + wg_state] = wg_own.state;
        scratch[record + wg_site] = u32(wg_own.site);
        wg_set_moment(record + wg_fault_at, wg_own.fault);
        if (wg_own.state == wg_through) & (wg_own.site >= 0) {
            wg_bookmark = wg_unsettled;
        }
    }
    scratch[thread] = wg_bookmark;
}

// The site of the row's first fault, or -1 if there is none, or if an earlier one may yet come.
fn wg_settled_fault(first: u32) -> i32 {
    var fault = vec2(wg_none);
    var busy = vec2(wg_none);
    var site = -1;
    for (var lane = 0u; lane < wg_lanes; lane += wg_group_size) {
        let record = wg_record(first - first % wg_lanes + lane);
        if wg_before(wg_moment(record + wg_fault_at), fault) {
            fault = wg_moment(record + wg_fault_at);
            site = i32(scratch[record + wg_site]);
        }
        if scratch[record + wg_state] == wg_busy && wg_before(wg_moment(record + wg_busy_at), busy) {
            busy = wg_moment(record + wg_busy_at);
        }
    }
    return select(site, -1, wg_before(busy, fault));
}

// Each workgroup's first thread calls this. The last to get here reports for all.
fn wg_end_workgroup_slice(first: u32, place: i32) {
    let state = wg_own.state;
    let faulted = wg_own.site >= 0;
    var site = -1;
    if place == wg_settles || (wg_lanes == wg_group_size && place >= 0 && faulted) {
        site = wg_settled_fault(first);
    }
    var flags = 0u;
    if place == wg_is_over || site >= 0 {
        scratch[first] = wg_ended;
        flags = select(0, wg_any_faulted, site >= 0 && wg_reported(site, first));
    } else if faulted | (state != wg_through) {
        flags = wg_any_paused | select(0, wg_any_busy, state == wg_busy);
        flags |= select(0, wg_any_unsettled, faulted & (wg_lanes > wg_group_size));
    }
    let seen = wg_count_workgroup(flags);
    if (seen & (wg_any_unsettled - 1)) == u32(wg_threads) / wg_group_size {
        var mode = select(wg_pass_barriers, wg_hold_at_barriers, (seen & wg_any_busy) != 0);
        let tried = wg_resumed & (wg_last_mode == wg_settle_faults);
        if (seen & wg_any_unsettled) != 0 && !tried {
            mode = wg_settle_faults;
        }
        scratch[wg_record(0) + wg_mode] = mode;
        if wg_lanes > wg_group_size {  // This is `PHASES` in core/status.py.
            atomicAnd(&status.faults[wg_forgiven], select(0, 0xffffffu, wg_resumed));
            atomicAdd(&status.faults[wg_forgiven], 1u);
        }
        wg_end_dispatch(seen);
    }
}
