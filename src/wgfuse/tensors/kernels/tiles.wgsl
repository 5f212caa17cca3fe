// Matrix products and convolutions. A workgroup computes a square *tile* of one product.
//
// It goes through the operands in stages. In each, every thread brings one *block* of 4 × 4 numbers
// to workgroup memory, and then adds to the SPAN × SPAN blocks of sums that it holds in registers.
// A small tile has too few of those for all the threads, so they share each stage in SLICES.
//
// `left_block` and `right_block` read the operands through their views, and give four rows, or four
// columns, for each of four depths. `epilogue` does the elementwise work, and stores a result.
// If two products share their left operand, their columns alternate, and `epilogue` takes both.

const SLICES = THREADS / (SIDE * SIDE);
const QUADS = SIDE * SPAN;  // Along a side of the tile.
const STEPS = THREADS / 2 / QUADS;  // A stage is so many blocks deep.

var<workgroup> staged: array<vec4f, 4 * THREADS>;  // The left operand, and then the right.

// Where four numbers of one depth lie. The `^` spreads a stage's writes over the memory's banks.
fn slot(right: u32, step: u32, depth: u32, quad: u32) -> u32 {
    return ((right * STEPS + step) * 4 + depth) * QUADS + (quad ^ (step % 8));
}

struct BlockLoad {
    right: u32,
    step: u32,
    quad: u32,
}

// The block that this thread brings. Neighbours go the way in which the operand lies in memory.
fn own_load() -> BlockLoad {
    let right = thread / (THREADS / 2);
    let number = thread % (THREADS / 2);
    if select(LEFT_K_MAJOR, RIGHT_K_MAJOR, right == 1) {
        return BlockLoad(right, number % STEPS, number / STEPS);
    }
    return BlockLoad(right, number / QUADS, number % QUADS);
}

fn fetch(batch: u32, corner: vec2u, stage: u32) -> mat4x4f {
    let load = own_load();
    let step = stage * STEPS + load.step;
    let quad = corner[load.right] + load.quad;
    if step * 4 >= depth() || quad * 4 >= vec2(rows(), columns())[load.right] {
        return mat4x4f();
    }
    if load.right == 0 {
        return left_block(batch, quad, step);
    }
    return right_block(batch, quad, step);
}

fn outer(a: vec4f, b: vec4f) -> mat4x4f {
    return mat4x4f(a.x * b, a.y * b, a.z * b, a.w * b);
}

fn run(workgroup: u32) {
    let tiles = (vec2(rows(), columns()) + 4 * QUADS - 1) / (4 * QUADS);
    let batch = workgroup / (tiles.x * tiles.y);
    let corner = vec2(workgroup % tiles.x, workgroup / tiles.x % tiles.y) * QUADS;
    let own = vec2(thread / SIDE % SIDE, thread % SIDE);
    let slice = thread / (SIDE * SIDE);
    let load = own_load();

    var sums = mat4x4f();
    var beside = mat4x4f();  // These three are for a SPAN of two.
    var under = mat4x4f();
    var opposite = mat4x4f();
    var block = fetch(batch, corner, 0);
    for (var stage = 0u; stage * STEPS * 4 < depth(); stage++) {
        staged[slot(load.right, load.step, 0, load.quad)] = block[0];
        staged[slot(load.right, load.step, 1, load.quad)] = block[1];
        staged[slot(load.right, load.step, 2, load.quad)] = block[2];
        staged[slot(load.right, load.step, 3, load.quad)] = block[3];
        workgroupBarrier();
        block = fetch(batch, corner, stage + 1);  // It arrives while this stage is multiplied.
        for (var turn = 0u; turn < STEPS / SLICES; turn++) {
            let step = turn * SLICES + slice;
            for (var k = 0u; k < 4; k++) {
                let a = staged[slot(0, step, k, own.x)];
                let b = staged[slot(1, step, k, own.y)];
                sums += outer(a, b);
                if SPAN == 2 {
                    let far_a = staged[slot(0, step, k, own.x + SIDE)];
                    let far_b = staged[slot(1, step, k, own.y + SIDE)];
                    beside += outer(a, far_b);
                    under += outer(far_a, b);
                    opposite += outer(far_a, far_b);
                }
            }
        }
        workgroupBarrier();
    }

    // Each row of a block goes through workgroup memory, where the slices' sums meet.
    for (var part = 0u; part < SPAN * SPAN; part++) {
        staged[thread] = sums[0];
        staged[thread + THREADS] = sums[1];
        staged[thread + 2 * THREADS] = sums[2];
        staged[thread + 3 * THREADS] = sums[3];
        sums = beside;
        beside = under;
        under = opposite;
        workgroupBarrier();
        let first = (corner + vec2(part / SPAN, part % SPAN) * SIDE) * 4;
        for (var at = thread * PAIR; at < 16 * SIDE * SIDE; at += THREADS * PAIR) {
            let place = vec2(at / (4 * SIDE), at % (4 * SIDE));
            let holder = place.x % 4 * THREADS + place.x / 4 * SIDE + place.y / 4;
            var total = vec4f();
            for (var each = 0u; each < SLICES; each++) {
                total += staged[holder + each * SIDE * SIDE];
            }
            let cell = first + place;
            if cell.x < rows() && cell.y < columns() {
                epilogue(batch, cell.x, cell.y / PAIR, total[at % 4], total[at % 4 + PAIR - 1]);
            }
        }
        workgroupBarrier();
    }
}
