
// Whole workgroups run each row. All that leads to a barrier must be uniform in a workgroup.
@compute @workgroup_size(wg_group_size)
fn main(
    @builtin(workgroup_id) id: vec3u,
    @builtin(local_invocation_index) wg_local: u32,
    @builtin(num_workgroups) groups: vec3u,$builtins
) {
    let wg_first = (id.y * groups.x + id.x) * wg_group_size;
    let wg_thread = wg_first + wg_local;
    let wg_count = $count * wg_lanes;
    if wg_first >= wg_count {
        return;
    }
    wg_zero = status.zero;
    wg_threads = i32(wg_count);
    wg_fault = -1;
    wg_leads = wg_local == 0;
    if wg_leads {
        atomicStore(&wg_offers, wg_none);
    }
$run}
