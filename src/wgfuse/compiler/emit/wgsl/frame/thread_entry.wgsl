
@compute @workgroup_size(wg_group_size)
fn main(
    @builtin(global_invocation_id) id: vec3u,
    @builtin(num_workgroups) groups: vec3u,$builtins
) {
$start    let wg_thread = id.y * groups.x * wg_group_size + id.x;
    let wg_count = $threads;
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
