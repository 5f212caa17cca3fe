// How a kernel reports to its runner. core/status.py defines `Status` and the constants used here.

@group(0) @binding(0) var<storage, read_write> status: Status;

// Zero, though no optimiser can know it. Each entry point sets it.
var<private> wg_zero: u32;

// Mesa's lavapipe gives all the loops of a thread 65,535 passes between them, and then silently
// ends each loop after one pass. So a last loop of two passes shows whether any was cut.
fn wg_loops_were_cut() -> bool {
    var passes = 0u;
    while passes < 2 + wg_zero {
        passes++;
    }
    return passes != 2;
}

// One thread calls this, once it has seen that all the others were counted in `finished`. So if
// the driver dropped any of them, the tick never ends, and the runner raises an error.
fn wg_close_tick() {
    atomicStore(&status.finished, 0u);
    status.progress++;
}

// Takes the place of `wg_close_tick` in a run of the stage that had nothing to do.
fn wg_stall_tick() {
    status.pause += wg_stall;
}

// The last thread of a kernel that can pause calls this. If any thread has work left, the header
// names the kernel, and the next run of the stage goes on with the same tick.
fn wg_end_slice(stamp: u32, paused: bool) {
    atomicStore(&status.finished, 0u);
    status.pause &= ~wg_tag_mask;
    if paused {
        status.pause += wg_stall + (stamp & wg_tag_mask);
    }
}
