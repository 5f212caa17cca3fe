// For a kernel whose threads pause when their fuel runs out, and go on in a later dispatch.

const wg_any_paused = 0x80000000u;
const wg_any_faulted = 0x40000000u;

var<private> wg_place: i32;  // Where this thread is to go on from, or 0 for the start.
var<private> wg_bookmark: u32;  // The place where it paused, under the share of its work done.

fn wg_pause(place: u32, share: f32) {
    wg_bookmark = (u32(clamp(share * 65535.0, 0.0, 65534.0)) << 16) | place;
}

fn wg_fuel() -> i32 {
    return i32(status.fuel);
}

// Python would never have got to this row, so it need not end.
fn wg_lower_thread_faulted(thread: u32) -> bool {
    var lowest = 0u;
    if status.fault != 0 {
        for (var site = 0u; site < arrayLength(&status.faults); site++) {
            lowest = max(lowest, atomicLoad(&status.faults[site]));
        }
    }
    return ~lowest < thread / wg_lanes;
}

// The last thread to finish calls this, with the flags of all.
fn wg_end_dispatch(flags: u32) {
    wg_end_slice(wg_stamp, (flags & wg_any_paused) != 0);
    if (flags & wg_any_paused) == 0 {
        if (flags & wg_any_faulted) != 0 || status.fault != 0 {
            status.done = 1;
        } else if wg_closes_tick {
            wg_close_tick();
        }
    }
}
