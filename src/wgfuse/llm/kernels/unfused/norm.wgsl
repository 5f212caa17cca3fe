// RMSNorm alone. A workgroup owns one token, and a thread every THREADS-th quad.

var<storage, read> sequence: Sequence;
var<storage, read> hidden: array<vec4f>;
var<storage, read> gains: array<vec4f>;
var<storage, read_write> scaled: array<vec4f>;
var<workgroup> sums: array<f32, THREADS>;

const QUADS = WIDTH / 4;
const OUTPUT_GROUPS = (WIDTH + 31) / 32;

fn run(token: u32) {
    if token >= sequence.count {
        return;
    }
    var squares = vec4f();
    for (var quad = thread; quad < QUADS; quad += THREADS) {
        squares += hidden[token * QUADS + quad] * hidden[token * QUADS + quad];
    }
    sums[thread] = sum_of(squares);
    for (var reach = THREADS / 2; reach > 1; reach /= 2) {
        workgroupBarrier();
        if thread < reach {
            sums[thread] += sums[thread + reach];
        }
    }
    // Every thread takes the last step for itself, for the reason that sampling.wgsl gives.
    workgroupBarrier();
    let factor = inverse_rms(sums[0] + sums[1], WIDTH);
    for (var quad = thread; quad < QUADS; quad += THREADS) {
        let address = token * 8 * OUTPUT_GROUPS + swizzle(quad, OUTPUT_GROUPS);
        scaled[address] = hidden[token * QUADS + quad] * factor * gains[quad];
    }
}
