// SiLU(gate) * up. A thread owns one band of one token.

var<storage, read> sequence: Sequence;
var<storage, read> gates: array<vec4f>;  // For each token, the gate and then the up projection.
var<storage, read_write> gated: array<vec4f>;

const OUTPUT_GROUPS = (FFN_BANDS + 7) / 8;

fn run(workgroup: u32) {
    let token = (workgroup * THREADS + thread) / FFN_BANDS;
    let band = (workgroup * THREADS + thread) % FFN_BANDS;
    if token < sequence.count {
        let gate = 2 * token * FFN_BANDS + band;
        let address = token * 8 * OUTPUT_GROUPS + swizzle(band, OUTPUT_GROUPS);
        gated[address] = silu(gates[gate]) * gates[gate + FFN_BANDS];
    }
}
