// The entry point of every kernel of a tensor graph. `run`, `workgroups` and the constants are
// generated for each kernel.

var<private> thread: u32;  // Within its workgroup.

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) id: vec3u,
    @builtin(num_workgroups) grid: vec3u,
    @builtin(local_invocation_index) index: u32,
) {
    let workgroup = id.y * grid.x + id.x;
    if workgroup >= workgroups() {
        return;
    }
    thread = index;
    wg_zero = grid.z - 1;
    run(workgroup);
    check(!wg_loops_were_cut(), LOOP_WAS_CUT);
    if thread == 0 {
        atomicAdd(&status.finished, 1u);
    }
}

// Only the first kernel that faults leaves marks.
fn check(holds: bool, site: u32) {
    if !holds && (status.fault == 0 || status.fault == STAMP) {
        status.fault = STAMP;
        atomicStore(&status.faults[site], ~site);
    }
}
