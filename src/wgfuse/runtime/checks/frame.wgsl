// Runs the checks in the file that follows. Each is a function that says whether all is well.

struct Outcome {
    zero: u32,
    other_zero: u32,  // Numbers that are hidden by different zeros are equal, unknown to the driver.
    finished: atomic<u32>,
    failed: atomic<u32>,  // A bit for each check.
}

@group(0) @binding(0) var<storage, read_write> outcome: Outcome;
var<private> thread: u32;
var<private> zero: u32;
var<private> other_zero: u32;

@compute @workgroup_size(64)
fn main(@builtin(local_invocation_index) index: u32) {
    thread = index;
    zero = outcome.zero;
    wg_zero = zero;
    other_zero = outcome.other_zero;
    var failed = 0u;
$calls
    atomicOr(&outcome.failed, failed);
    atomicAdd(&outcome.finished, 1u);
}
