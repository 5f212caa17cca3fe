// A matrix times a vector, within one workgroup.
//
// Neighbouring threads take neighbouring bands, so their loads of weights coalesce, and they all
// read the same input. Each thread *owns* one band in each round of THREADS bands. Where there are
// fewer bands than threads, each band's columns are shared among several lanes.
//
// The arguments that give a shape are constants at every call, so none of this costs at run time.

var<workgroup> vectors: array<vec4f, VECTOR_QUADS>;
var<workgroup> exchange: array<vec4f, max(THREADS, ATTENTION_QUADS)>;

// The product for band `first + thread` of the matrix that lies `offset` past this one. All the
// threads of a workgroup must call it together, and meet at a barrier before `exchange` is reused.
fn multiply(matrix: Matrix, offset: u32, bands: u32, first: u32, input: u32) -> vec4f {
    return add_up(matrix, bands, lane_sum_of(matrix, offset, bands, first, input));
}

// With lanes to spare, a group of columns is cut into two or four pieces.
fn cuts(matrix: Matrix, bands: u32) -> u32 {
    return 1u << firstLeadingBit(clamp(THREADS / (bands * matrix.groups), 1u, 4u));
}

fn lanes(matrix: Matrix, bands: u32) -> u32 {
    return clamp(THREADS / bands, 1u, matrix.groups * cuts(matrix, bands));
}

fn lane_sum_of(matrix: Matrix, offset: u32, bands: u32, first: u32, input: u32) -> vec4f {
    let each = cuts(matrix, bands);
    let step = lanes(matrix, bands);
    let lane = thread / bands;
    let band = first + thread % bands;
    var left = vec4f();
    var right = vec4f();
    if lane < step && band < bands {
        let at = offset + band_start(matrix, band);
        for (var piece = lane; piece < matrix.groups * each; piece += step) {
            let group = piece / each;
            let left_scale = read_scale(matrix, at, group, 0u);
            let right_scale = read_scale(matrix, at, group, 1u);
            @unroll_unless(ROLLED) for (var i = 0u; i < 4; i++) {
                if i < 4 / each {
                    let quad = piece % each * (4 / each) + i;
                    let x = input + 8 * group + quad;
                    let low = read_weights(matrix, at, group, quad, left_scale);
                    let high = read_weights(matrix, at, group, quad + 4, right_scale);
                    left = add_product(left, low, vectors[x]);
                    right = add_product(right, high, vectors[x + 4]);
                }
            }
        }
    }
    return left + right;
}

fn add_up(matrix: Matrix, bands: u32, lane_sum: vec4f) -> vec4f {
    var sum = lane_sum;
    if lanes(matrix, bands) > 1 {
        exchange[thread] = lane_sum;
        workgroupBarrier();
        if thread < bands {
            for (var lane = 1u; lane < lanes(matrix, bands); lane++) {
                sum += exchange[lane * bands + thread];
            }
        }
    }
    return sum;
}

// A product reads whole groups, and what lies past a vector's end must be finite, to count as
// nothing. wgpu-native, unlike a browser, does not clear a workgroup's memory.
fn clear_vectors() {
    for (var quad = thread; quad < VECTOR_QUADS; quad += THREADS) {
        vectors[quad] = vec4f();
    }
    workgroupBarrier();
}
