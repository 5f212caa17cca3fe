// What every kernel starts from: the state of the sequence, and the entry point.
//
// A tick takes `sequence.count` tokens through the model: one when decoding, a batch when reading
// a prompt. Each kernel defines `run`. Constants that no file defines come from schedule.py.
//
// Four neighbouring values of a vector are a *quad*, and eight quads are a *group*.

// The header that every `Program` has, and that its runner reads (core/status.py).
struct Status {
    done: u32,
    progress: u32,  // The ticks that have ended.
    fault: u32,  // If not zero, the STAMP of a kernel whose table explains `faults`.
    stop_at: u32,  // Ticks are idle once `progress` has reached this.
    unused: array<u32, 2>,
    finished: atomic<u32>,  // The workgroups that this tick has run.
    pause: u32,
    faults: array<atomic<u32>>,
}

// It mirrors sequence.py.
struct Sequence {
    length: u32,  // The tokens that are known.
    position: u32,  // Those of them that are in the cache.
    count: u32,  // Those that this tick takes, from `position` on. Zero in an idle tick.
    top_k: u32,
    seed: vec2u,
    temperature: f32,
    top_p: f32,
    repetition_penalty: f32,
    presence_penalty: f32,
    frequency_penalty: f32,
    stops: array<u32, MAX_STOPS>,
    pages: array<u32>,  // For each PAGE tokens, the page of the cache that holds them.
}

var<storage, read_write> status: Status;
var<private> thread: u32;  // Within its workgroup.

const LOWEST = -1e30;  // Stands for minus infinity, which WGSL does not promise.
const LARGEST = 1e16;  // No sound model comes near it, and a sum of such squares is still finite.

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) id: vec3u,
    @builtin(num_workgroups) grid: vec3u,
    @builtin(local_invocation_index) index: u32,
) {
    thread = index;
    let workgroup = id.y * grid.x + id.x;
    if workgroup >= WORKGROUPS {
        return;
    }
    if thread == 0 {
        atomicAdd(&status.finished, 1u);
    }
    run(workgroup);

    // Mesa's lavapipe gives all the loops of a thread 65,535 passes between them, and then silently
    // ends each loop after one pass. So a last loop of two passes shows whether any was cut.
    var passes = 0u;
    while passes <= grid.z {
        passes++;
    }
    check(passes == 2, LOOP_WAS_CUT);
}

// A tick with a fault does not end, and the runner raises the one with the highest mark.
fn check(holds: bool, fault: u32) {
    if !holds {
        atomicStore(&status.faults[fault], ~fault);
    }
}

// False for NaN too. It compares bits, as a driver may assume that there is no NaN.
fn within(quad: vec4f, most: f32) -> bool {
    return all((bitcast<vec4u>(quad) & vec4(0x7fffffffu)) <= vec4(bitcast<u32>(most)));
}

fn sum_of(quad: vec4f) -> f32 {
    return (quad.x + quad.y) + (quad.z + quad.w);
}

// Where a quad lies in a vector that a matrix will multiply. Neighbouring threads take neighbouring
// groups, so the first quads of all groups come first, and the threads' loads coalesce.
fn spread(quad: u32, groups: u32) -> u32 {
    return quad % 8 * groups + quad / 8;
}

// A vector that awaits its RMSNorm has two more quads for each group, which follow all the values:
// the sum of the squares of each quad.
const NORMED_GROUP_QUADS = 10u;
