// What every kernel has: the settings of sampling, and the checks that report to the runner.
//
// Constants that no file defines come from the schedule. Four neighbouring values of a vector are
// a *quad*, and eight quads are a *group*.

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

var<private> thread: u32;  // Within its workgroup.
var<private> faulted: bool;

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

// False for NaN too. It compares bits, as a driver may assume that there is no NaN.
fn within(quad: vec4f, most: f32) -> bool {
    let bits = bitcast<vec4u>(quad) + wg_unknown_zero();
    return all((bits & vec4(0x7fffffffu)) <= vec4(bitcast<u32>(most)));
}

fn sum_of(quad: vec4f) -> f32 {
    return (quad.x + quad.y) + (quad.z + quad.w);
}
