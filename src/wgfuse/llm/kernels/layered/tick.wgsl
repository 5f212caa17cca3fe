// What the kernels of a layered schedule start from: the sequence, and the entry point.
//
// A tick takes `sequence.count` tokens through the model: one when decoding, a batch when reading
// a prompt. Each kernel defines `run`.

// It mirrors sequence.py.
struct Sequence {
    length: u32,  // The tokens that are known.
    position: u32,  // Those of them that are in the cache.
    count: u32,  // Those that this tick takes, from `position` on. Zero in an idle tick.
    sampling: Sampling,
    stops: array<u32, MAX_STOPS>,
    pages: array<u32>,  // For each PAGE tokens, the page of the cache that holds them.
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) id: vec3u,
    @builtin(num_workgroups) grid: vec3u,
    @builtin(local_invocation_index) index: u32,
) {
    thread = index;
    wg_zero = grid.z - 1;
    let workgroup = id.y * grid.x + id.x;
    if workgroup >= WORKGROUPS {
        return;
    }
    if thread == 0 {
        atomicAdd(&status.finished, 1u);
    }
    run(workgroup);
    check(!wg_loops_were_cut(), LOOP_WAS_CUT);
}

// Where a quad lies in a vector that a matrix will multiply. Neighbouring threads take neighbouring
// groups, so the first quads of all groups come first, and the threads' loads coalesce.
fn swizzle(quad: u32, groups: u32) -> u32 {
    return quad % 8 * groups + quad / 8;
}

// A vector that awaits its RMSNorm has two more quads for each group, which follow all the values:
// the sum of the squares of each quad.
const NORMED_GROUP_QUADS = 10u;
