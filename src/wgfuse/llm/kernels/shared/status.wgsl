// What every kernel has: the status that its runner reads, and the checks that report to it.
//
// Constants that no file defines come from the schedule. Four neighbouring values of a vector are
// a *quad*, and eight quads are a *group*.

// The header that every `Program` has (core/status.py).
struct Status {
    done: u32,
    progress: u32,  // The ticks that have ended.
    fault: u32,  // If not zero, the STAMP of a kernel whose table explains `faults`.
    stop_at: u32,  // Ticks are idle once `progress` has reached this.
    fuel: u32,
    zero: u32,
    finished: atomic<u32>,  // The workgroups that have run.
    pause: u32,
    faults: array<atomic<u32>>,
}

// It mirrors sequence.py.
struct Sampling {
    seed: vec2u,
    top_k: u32,
    temperature: f32,
    top_p: f32,
    repetition_penalty: f32,
    presence_penalty: f32,
    frequency_penalty: f32,
}

var<storage, read_write> status: Status;
var<private> thread: u32;  // Within its workgroup.
var<private> faulted: bool;
var<private> wg_zero: u32;  // Zero, though no optimiser can know it.

const STALL = 0x10000u;  // The runner counts runs that end no tick in the high half of `pause`.
const LOWEST = -1e30;  // Stands for minus infinity, which WGSL does not promise.
const LARGEST = 1e16;  // No sound model comes near it, and a sum of such squares is still finite.
const LARGEST_F16 = 65504.0;

// A tick with a fault does not end, and the runner raises the one with the highest mark.
fn check(holds: bool, fault: u32) {
    if !holds {
        atomicStore(&status.faults[fault], ~fault);
        faulted = true;
    }
}

// Mesa's lavapipe gives all the loops of a thread 65,535 passes between them, and then silently
// ends each loop after one pass. So a last loop of two passes shows whether any was cut.
fn check_loops(one: u32) {
    var passes = 0u;
    while passes <= one {
        passes++;
    }
    check(passes == 2, LOOP_WAS_CUT);
}

// False for NaN too. It compares bits, as a driver may assume that there is no NaN.
fn within(quad: vec4f, most: f32) -> bool {
    let bits = bitcast<vec4u>(quad) + wg_unknown_zero();
    return all((bits & vec4(0x7fffffffu)) <= vec4(bitcast<u32>(most)));
}

fn sum_of(quad: vec4f) -> f32 {
    return (quad.x + quad.y) + (quad.z + quad.w);
}
