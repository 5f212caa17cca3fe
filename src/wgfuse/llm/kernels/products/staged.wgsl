// A lane's partial sums of its team's products, for a prompt on a real GPU.
//
// The workgroup copies a group of each token's input for each lane into its own memory, from which
// all the teams then read it. Each weight is unpacked once, for all the tokens.

const STAGED_QUADS = TOKENS * 8 * LANES;
const_assert STAGED_QUADS % THREADS == 0;

var<workgroup> staged: array<vec4f, STAGED_QUADS>;

fn lane_sums_of(matrix: Matrix, workgroup: u32) -> LaneSums {
    var sums = LaneSums();
    let at = band_start(matrix, first_band(workgroup) + team());
    for (var first = 0u; first < GROUPS; first += LANES) {
        let group = min(first + lane(), GROUPS - 1);
        let left_scale = read_scale(matrix, at, group, 0u);
        let right_scale = read_scale(matrix, at, group, 1u);
        stage_inputs(first_token(workgroup), first);
        workgroupBarrier();
        @unroll for (var quad = 0u; quad < 4; quad++) {
            let left = read_weights(matrix, at, group, quad, left_scale);
            @unroll for (var i = 0u; i < TOKENS; i++) {
                sums[i] = add_product(sums[i], left, staged_input(i, quad));
            }
            let right = read_weights(matrix, at, group, quad + 4, right_scale);
            @unroll for (var i = 0u; i < TOKENS; i++) {
                sums[i] = add_product(sums[i], right, staged_input(i, quad + 4));
            }
        }
        workgroupBarrier();
    }
    return sums;
}

// A lane with no group left gets zeros.
fn stage_inputs(tile: u32, first: u32) {
    for (var step = 0u; step < STAGED_QUADS / THREADS; step++) {
        let item = step * THREADS + thread % THREADS;
        let group = first + item % LANES;
        let start = (tile + item / (8 * LANES)) * INPUT_QUADS + item / LANES % 8 * GROUPS;
        staged[item] = select(vec4f(), input[start + min(group, GROUPS - 1)], group < GROUPS);
    }
}

// The remainders show a compiler that the index needs no check.
fn staged_input(token: u32, quad: u32) -> vec4f {
    return staged[(8 * token + quad % 8) * LANES + lane() % LANES];
}
