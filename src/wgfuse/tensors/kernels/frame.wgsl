// What every kernel of a tensor graph has: the status that its runner reads, and the entry point.
// Names that no file defines are generated for each kernel.

// The header that every `Program` has (core/status.py).
struct Status {
    done: u32,
    progress: u32,
    fault: u32,  // If not zero, the STAMP of the first kernel that faulted.
    stop_at: u32,
    fuel: u32,
    zero: u32,
    finished: atomic<u32>,  // The workgroups that have run.
    pause: u32,
    faults: array<atomic<u32>>,
}

@group(0) @binding(0) var<storage, read_write> status: Status;

// As in emit/kernel.py.
const LOOP_WAS_CUT = 0u;
const OVERFLOW = 1u;
const BAD_VALUE = 2u;
const BAD_INDEX = 3u;
const ZERO_DIVISOR = 4u;

var<private> thread: u32;  // Within its workgroup.
var<private> wg_zero: u32;  // Zero, though no optimiser can know it.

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
    // Mesa's lavapipe gives all the loops of a thread 65,535 passes between them, and then silently
    // ends each loop after one pass. So a last loop of two passes shows whether any was cut.
    var passes = 0u;
    while passes <= grid.z {
        passes++;
    }
    check(passes == 2, LOOP_WAS_CUT);
    if thread == 0 {
        atomicAdd(&status.finished, 1u);
    }
}

fn check(holds: bool, site: u32) {
    if !holds && (status.fault == 0 || status.fault == STAMP) {
        status.fault = STAMP;
        atomicStore(&status.faults[site], ~site);
    }
}
